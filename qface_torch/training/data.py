"""Episodes drawn from labelled faces: some people to train on, and others to validate on."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torchvision.transforms import v2

from ..basics.errors import require, warn
from ..data.sources import samples_in
from ..models import Recogniser
from ..recognition.choices import new_pipeline
from ..recognition.subjects import training_rows
from ..store.faces import face_keys
from .photos import TrainingPhotos
from .settings import Episodes

EPOCH = 25  # episodes between validations and checkpoints
PEOPLE_TO_CONFUSE = 2  # among whom a probe can be wrong
VALIDATION_PROBES = 256  # about as many as are scored at each validation
UNSEEN_VIEWS = 0.4  # the share of views that an episode keeps for its probes
SEED_STRIDE = 1_000_003  # keeps the episodes of one seed apart from those of the next

# A change to all of one person's photos makes a new person; one to a single photo must not change
# who it is.
NEW_PERSON = v2.ColorJitter(0.15, 0.15, 0.2, 0.02)
NEW_PHOTO = v2.RandomHorizontalFlip()


class Episode(NamedTuple):
    """One batch: a few photos each of a few people, who are numbered from 0."""

    images: Tensor  # (N, 3, height, width), in [0, 1]
    labels: Tensor  # (N,)
    views: Tensor  # (N,)
    enrolled: Tensor  # (N,), true for a reference and false for a probe


class EpisodeData(LightningDataModule):
    """Episodes for :class:`EpisodeTraining`. An epoch is 25 of them.

    An episode depends only on the seed, the step and the process, so a resumed run goes on exactly.
    Validation always sees the same episodes, of people whom training never sees.

    Args:
        images: uint8 faces ``(N, 3, height, width)``, of the model's size.
        labels: ``(N,)``, a number for each face's person. People with one photo are not used.
        views: ``(N,)``, a number for each face's view. Probes prefer a view that is not enrolled.
        model: the model to be trained, which settles the defaults of ``settings``.
        settings: the size of an episode, and the share of people to validate on.
        seed: of the choice of those people, and of every episode.
        trained_on: the keys of these photos, for :attr:`Gallery.trained_on`.

    Attributes:
        training_people, validation_people: the rows of each person's faces.

    Example:
        >>> from qface_torch.models import QFace
        >>> faces = torch.zeros(40, 3, 112, 96, dtype=torch.uint8)
        >>> data = EpisodeData(faces, torch.arange(40) // 4, model=QFace())
        >>> len(data.training_people), len(data.validation_people)
        (8, 2)
    """

    def __init__(
        self,
        images: Tensor,
        labels: Tensor,
        views: Tensor | None = None,
        *,
        model: Recogniser,
        settings: Episodes | None = None,
        seed: int = 0,
        trained_on: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        settings = settings or Episodes()
        views = torch.zeros_like(labels) if views is None else views
        require(
            images.dtype == torch.uint8 and images.shape[1:] == (3, *model.size),
            f"images must be uint8, of the shape (N, 3, {model.height}, {model.width}), "
            f"not {images.dtype} {tuple(images.shape)}",
        )
        require(
            labels.shape == views.shape == images.shape[:1],
            f"labels and views must have one number for each of the {len(images)} images",
        )
        self.images = images
        self.views = views.unique(return_inverse=True)[1]
        self.recipe = settings.recipe_for(model)
        self.seed = seed
        self.trained_on = face_keys() if trained_on is None else trained_on
        self.training_people, self.validation_people = _split(labels, settings.validation, seed)

    @classmethod
    def from_path(
        cls,
        path: str | os.PathLike[str],
        model: Recogniser,
        *,
        settings: Episodes | None = None,
        seed: int = 0,
        **pipeline: Any,
    ) -> Self:
        """Read a folder with a sub-folder for each person, or a manifest less its test rows.

        Faces are cut out as ``Gallery(model, **pipeline)`` would cut them, so ``pipeline`` may
        hold ``detect``, ``detector`` and ``aligner``.
        """
        photos = TrainingPhotos.read(
            new_pipeline(model, **pipeline), training_rows(samples_in(Path(path)))
        )
        photos.warn_of_refused()
        return cls(
            *photos.tensors(), model=model, settings=settings, seed=seed, trained_on=photos.keys()
        )

    def train_dataloader(self) -> "Loader":
        """The next 25 episodes of this process."""
        return Loader(self._training_episodes, EPOCH)

    def val_dataloader(self) -> "Loader":
        """The validation episodes: all of them in every process, and none if nobody was spared."""
        people = self.validation_people
        probes = min(VALIDATION_PROBES, sum(map(len, people)))
        each = min(len(people), self.recipe.people) * self.recipe.probes
        count = math.ceil(probes / each) if people else 0
        numbers = range(-count, 0)  # which no training episode has
        return Loader(lambda: (self._episode(people, n, augment=False) for n in numbers), count)

    def _training_episodes(self) -> Iterator[Episode]:
        trainer = self.trainer
        done = trainer.global_step * trainer.accumulate_grad_batches if trainer else 0
        for batch in range(done, done + EPOCH):
            number = batch * trainer.world_size + trainer.global_rank if trainer else batch
            yield self._episode(self.training_people, number, augment=True)

    def _episode(self, people: list[Tensor], number: int, augment: bool) -> Episode:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed * SEED_STRIDE + number)
            count = int(self.views.max()) + 1
            unseen = torch.randperm(count) < math.ceil(UNSEEN_VIEWS * count)
            chosen = torch.randperm(len(people))[: self.recipe.people].tolist()
            parts = [
                self._person(people[person], label, unseen, augment)
                for label, person in enumerate(chosen)
            ]
        return Episode(*map(torch.cat, zip(*parts, strict=True)))

    def _person(self, rows: Tensor, label: int, unseen: Tensor, augment: bool) -> Episode:
        """One person's part of an episode. Those of their ``rows`` in ``unseen`` views probe."""
        rows = rows[(unseen[self.views[rows]] + torch.rand(len(rows))).argsort()]
        references = min(self.recipe.references, len(rows) - 1)
        rows = torch.cat([rows[:references], rows[references:][-self.recipe.probes :]])
        images = self.images[rows] / 255
        if augment:
            images = torch.stack([NEW_PHOTO(image) for image in NEW_PERSON(images)])
        enrolled = torch.arange(len(rows)) < references
        return Episode(images, torch.full_like(rows, label), self.views[rows], enrolled)


@dataclass
class Loader:
    """Episodes that are made only as they are asked for, though their number is known."""

    episodes: Callable[[], Iterator[Episode]]
    length: int

    def __iter__(self) -> Iterator[Episode]:
        return self.episodes()

    def __len__(self) -> int:
        return self.length


def _split(labels: Tensor, share: float, seed: int) -> tuple[list[Tensor], list[Tensor]]:
    """The rows of each person to train on, and of each person to validate on."""
    counts = labels.unique(return_counts=True)[1].tolist()
    people = [rows for rows in labels.argsort(stable=True).split(counts) if len(rows) > 1]
    require(
        len(people) >= PEOPLE_TO_CONFUSE,
        "training end to end needs two people with two photos each",
    )
    spared = max(PEOPLE_TO_CONFUSE, round(share * len(people))) if share else 0
    if len(people) - spared < PEOPLE_TO_CONFUSE:
        warn(
            f"validation needs {2 * PEOPLE_TO_CONFUSE} people with two photos each, so there is "
            "none, and the last weights are kept"
        )
        spared = 0
    order = np.random.default_rng(seed).permutation(len(people))
    return [people[i] for i in sorted(order[spared:])], [people[i] for i in order[:spared]]
