"""Questions that arrive together are answered together, since a batch of faces encodes sooner."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from ..data.samples import Sample
from ..gallery import Gallery
from ..recognition.answers import Row
from .questions import Answer, Question, answer
from .served import ServedGallery

LARGEST_BATCH = 8  # photos; a larger one is hardly quicker, and keeps its first photo waiting


class _Job(NamedTuple):
    question: Question
    sample: Sample
    answer: Future[Answer]


class Batcher:
    """A worker finds the faces in one waiting photo after another, then encodes them all.

    So photos join a batch until the last moment, and none is held back to fill one.
    """

    def __init__(self, served: ServedGallery, workers: int) -> None:
        self._served = served
        self._threads = ThreadPoolExecutor(workers, "qface-questions")
        self._waiting: deque[_Job] = deque()
        self._taking = threading.Lock()

    async def ask(self, question: Question, sample: Sample) -> list[Row]:
        """The rows for one photo, from the gallery as it is at this call or later."""
        job = _Job(question, sample, Future())
        job.answer.set_running_or_notify_cancel()  # from now on, it cannot be cancelled
        self._waiting.append(job)
        self._threads.submit(self._work)
        outcome = await asyncio.wrap_future(job.answer)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _work(self) -> None:
        with self._taking:
            if not self._waiting:  # it has joined an earlier batch
                return
            batch = [self._waiting.popleft()]
        try:
            gallery = self._served.current()
            outcomes = answer(gallery, batch[0].question, self._growing(batch, gallery))
        except Exception as error:
            outcomes = [error] * len(batch)
        for job, outcome in zip(batch, outcomes, strict=True):
            job.answer.set_result(outcome)

    def _growing(self, batch: list[_Job], gallery: Gallery) -> Iterator[Sample]:
        """The photo of the batch's one job, then those of the jobs that it takes in."""
        yield batch[0].sample
        while len(batch) < LARGEST_BATCH:
            with self._taking:
                alike = self._waiting and self._waiting[0].question == batch[0].question
                # A later question must see any change that was acknowledged meanwhile.
                if not alike or self._served.current() is not gallery:
                    return
                batch.append(self._waiting.popleft())
            yield batch[-1].sample
