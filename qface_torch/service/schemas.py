"""The parameters and the answers, as ``/openapi.json`` describes them."""

from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field

from .limits import LONGEST_NAME, MOST_CANDIDATES
from .uploads import FORM

NOT_BLANK = r"\S"
Person = Annotated[str, Query(pattern=NOT_BLANK, description="Someone who is enrolled")]

_IMAGE = {"type": "string", "format": "binary"}
PHOTO_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "An image, or a form with one file under any name",
        "content": {
            "application/octet-stream": {"schema": _IMAGE},
            FORM: {
                "schema": {"type": "object", "properties": {"file": _IMAGE}, "required": ["file"]}
            },
        },
    }
}


class Strict(BaseModel):
    """A misspelt option is refused, since ignoring it could ease a threshold."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PhotoOptions(Strict):
    # No min_face: a small one has a photo searched so finely that it escapes the pixel limit.
    name: str | None = Field(None, max_length=LONGEST_NAME, description="What to call the photo")


class IdentifyOptions(PhotoOptions):
    top: int = Field(1, gt=0, le=MOST_CANDIDATES, description="How many candidates to list")
    fpir: float | None = Field(
        None, gt=0, lt=1, description="The share of strangers that may get a name"
    )
    threshold: float | None = Field(None, description="The score to exceed, in place of fpir")


class VerifyOptions(IdentifyOptions):
    person: str = Field(pattern=NOT_BLANK, description="Who the photo is claimed to show")


class EnrollOptions(PhotoOptions):
    person: str = Field(pattern=NOT_BLANK, max_length=LONGEST_NAME, description="Whose photo it is")
    largest: bool = Field(False, description="Of several faces, take the largest or most central")
    box: str | None = Field(
        None,
        pattern=r"^[0-9]{1,6}([ ,][0-9]{1,6}){3}$",
        description="x,y,width,height of the one face to take, as identify gives it",
    )


class RemoveOptions(Strict):
    person: str = Field(pattern=NOT_BLANK, description="Who to forget")
    photo: str | None = Field(None, description="Only their photo with this id")


class Renaming(Strict):
    name: str = Field(pattern=NOT_BLANK, max_length=LONGEST_NAME, description="The new name")
    join: bool = Field(False, description="If that name is taken, make the two one person")


class Candidate(BaseModel):
    person: str
    score: float


class Face(BaseModel):
    """One face of the photo, largest first; or a single row whose status is no_face."""

    path: str
    status: Literal["match", "unknown", "no_face"]
    person: str | None = Field(description="Null for a stranger")
    best_match: str | None = Field(description="The closest person, named or not")
    score: float | None = Field(description="One stranger in 10^score would reach it")
    threshold: float | None
    box: tuple[int, int, int, int] | None = Field(description="x, y, width, height; upright")
    closest_photo: str | None
    confidence: float | None = Field(description="The detector's")
    landmarks: list[tuple[float, float]] | None
    indistinct: bool | None = Field(
        description="Unknown only because it, and best_match, are so like many other faces"
    )
    frame: int | None = Field(description="Which picture of an animation it is in, from 0")
    candidates: list[Candidate] | None = Field(None, description="Where top is over 1")


class ClaimedFace(Face):
    """The claim holds if any row's status is match. The score is the claimed person's."""

    claimed: str
    best_match_score: float | None


class Enrolled(BaseModel):
    person: str
    photos: int = Field(description="How many they have now")


class EnrolledPhoto(BaseModel):
    person: str
    photo: str
    id: str


class Changed(Enrolled):
    warnings: list[str]


class Added(Changed):
    added: int
    already: int = Field(description="1 if the gallery had this photo")


class Removed(Changed):
    removed: int


class Finding(BaseModel):
    kind: str
    person: str
    photo: str | None
    other: str | None
    message: str
    advice: str


class Health(BaseModel):
    status: Literal["ok"]


class Error(BaseModel):
    error: str = Field(description="One line, for a person")
    cause: str = Field(description="One word, for a program")


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request is at fault"},
    "5XX": {"model": Error, "description": "The service is busy, or its file is at fault"},
}
