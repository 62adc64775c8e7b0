"""The routes under ``/api``. They return responses, so their models only describe them."""

import asyncio
import functools
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request

from ..basics.text import person_name
from ..gallery import Gallery
from ..matching.thresholds import OperatingPoint
from ..recognition.answers import Row, people_rows
from . import changes, schemas
from .batching import Batcher
from .limits import Limits
from .questions import Question
from .refusals import Json
from .schemas import ERRORS, PHOTO_BODY
from .served import ServedGallery
from .uploads import upload_in


def api(served: ServedGallery, limits: Limits, defaults: Question, workers: int) -> APIRouter:
    """``defaults`` stand in for the options that a request leaves out."""
    router = APIRouter(prefix="/api", responses=ERRORS)
    usual = OperatingPoint(defaults.fpir, defaults.threshold)
    batcher = Batcher(served, workers)
    writer = changes.Writer(served, limits.lock)
    findings = functools.lru_cache(maxsize=1)(_findings)
    checker = ThreadPoolExecutor(1, "qface-check")  # so that those who wait share one check

    async def ask(request: Request, options: schemas.IdentifyOptions, claim: str | None) -> Json:
        point = OperatingPoint(options.fpir, options.threshold).otherwise(usual)
        question = Question(options.top, point.fpir, point.threshold, defaults.min_face, claim)
        upload = await upload_in(request, options.name, limits.pixels)
        return Json(await batcher.ask(question, upload))

    @router.post("/identify", response_model=list[schemas.Face], openapi_extra=PHOTO_BODY)
    async def identify(
        request: Request, options: Annotated[schemas.IdentifyOptions, Query()]
    ) -> Json:
        """Name each face in a photo, or say unknown."""
        return await ask(request, options, None)

    @router.post("/verify", response_model=list[schemas.ClaimedFace], openapi_extra=PHOTO_BODY)
    async def verify(request: Request, options: Annotated[schemas.VerifyOptions, Query()]) -> Json:
        """Say of each face in a photo whether it is this person's."""
        return await ask(request, options, options.person)

    @router.post("/enroll", response_model=schemas.Added, openapi_extra=PHOTO_BODY)
    async def enroll(request: Request, options: Annotated[schemas.EnrollOptions, Query()]) -> Json:
        """Add a photo of a person, new or not. It is on disk before the answer comes."""
        upload = await upload_in(request, options.name, limits.pixels)
        upload = replace(upload, person=person_name(options.person), box=_box(options.box))
        min_face = defaults.min_face
        return Json(
            await writer.make(lambda copy: changes.enroll(copy, upload, options.largest, min_face))
        )

    @router.get("/people", response_model=list[schemas.Enrolled] | list[schemas.EnrolledPhoto])
    def people(photos: Annotated[bool, Query(description="List every photo")] = False) -> Json:
        """Who is enrolled."""
        return Json(people_rows(served.current().records, photos))

    @router.delete("/people", response_model=schemas.Removed)
    async def remove(options: Annotated[schemas.RemoveOptions, Query()]) -> Json:
        """Forget a person, or one of their photos."""
        return Json(
            await writer.make(lambda copy: changes.remove(copy, options.person, options.photo))
        )

    @router.patch("/people", response_model=schemas.Changed)
    async def rename(person: schemas.Person, body: schemas.Renaming) -> Json:
        """Give a person another name."""
        return Json(
            await writer.make(lambda copy: changes.rename(copy, person, body.name, body.join))
        )

    @router.get("/check", response_model=list[schemas.Finding])
    async def check() -> Json:
        """What may keep the gallery from working, and what to do about it."""
        return Json(await asyncio.wrap_future(checker.submit(lambda: findings(served.current()))))

    return router


def _findings(gallery: Gallery) -> list[Row]:
    found = gallery.check().findings if gallery.people else []
    return [{key: getattr(one, key) for key in schemas.Finding.model_fields} for one in found]


def _box(text: str | None) -> tuple[int, int, int, int] | None:
    if text is None:
        return None
    x, y, width, height = map(int, re.split("[ ,]", text))
    return x, y, width, height
