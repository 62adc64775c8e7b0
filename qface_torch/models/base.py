"""What every recogniser has in common."""

import copy
from dataclasses import field
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from ..errors import require
from ..nn.stage import Count, Stage, fitted, fitted_names

FOLDS = 5

# glibc returns a freed block to the system, to be faulted in again page by page, unless it has
# once freed a larger one (up to 32 MB). Freeing such a block now makes a probe twice as fast.
torch.empty(31 << 20, dtype=torch.uint8)


class Prior(NamedTuple):
    """Where a stranger's best raw score lies, for galleries too small to measure it."""

    location: float
    scale: float


class Recogniser(Stage):
    """``encode`` images, ``fit`` to the templates of enrolled ones, and ``score`` other templates.

    A template never depends on who else is enrolled. A subclass writes ``describe``, ``learn``
    and ``score``. It knows nothing of names, thresholds or files.
    """

    height: Count = 112
    width: Count = 96
    preprocess: nn.Module = field(default_factory=nn.Identity)

    templates: Tensor = fitted()
    labels: Tensor = fitted()
    views: Tensor = fitted()

    batch_size: ClassVar[int] = 32
    max_photos: ClassVar[int] = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        # Keys of the photos that trained its weights end to end, which must never be probes.
        self.taught: Tensor
        self.register_buffer("taught", torch.empty(0, dtype=torch.int64))
        self.in_episode = False
        require(
            16 <= min(self.size) <= max(self.size) <= 512,
            f"the model's height and width must be from 16 to 512, not {self.size}",
        )

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the images that ``encode`` takes."""
        return self.height, self.width

    @property
    def people(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def needs_trainer(self) -> bool:
        """Whether fitting needs gradient descent, and nobody has been handed in to run it."""
        return False

    def encode(self, images: Tensor) -> Tensor:
        """Templates ``(N, ...)`` of ``(N, 3, height, width)`` images in [0, 1]."""
        cleaned = self.preprocess(images)
        require(
            cleaned.ndim == 4 and cleaned.shape[2:] == images.shape[2:],
            f"preprocess must keep the images' size, but gave the shape {tuple(cleaned.shape)}",
        )
        return self.describe(cleaned)

    def fit(self, templates: Tensor, labels: Tensor, views: Tensor | None = None) -> Self:
        """Learn the people numbered 0, 1, … in ``labels``. ``views`` may be any whole numbers."""
        require(
            0 < len(templates) <= self.max_photos,
            f"{type(self).__name__} takes 1 to {self.max_photos:,} photos, not {len(templates):,}",
        )
        require(
            labels.shape == templates.shape[:1] and labels.min() == 0 and labels.bincount().all(),
            "labels must give each template a person, numbered from 0 with no gaps",
        )
        self.templates, self.labels = self.compact(templates), labels.to(templates.device)
        views = torch.zeros_like(labels) if views is None else views
        self.views = views.unique(return_inverse=True)[1].to(templates.device)
        self.learn()
        return self

    def describe(self, images: Tensor) -> Tensor:
        """Templates of preprocessed images."""
        raise NotImplementedError

    def learn(self) -> None:
        """Fit the stages to ``self.templates``, ``self.labels`` and ``self.views``."""
        raise NotImplementedError

    def score(self, templates: Tensor) -> Tensor:
        """Raw scores ``(probes, people)``; higher is more alike."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return self.score(self.encode(images))

    def compact(self, templates: Tensor) -> Tensor:
        """Templates as they are stored. ``fit`` and ``score`` take either form."""
        return templates

    def restore(self) -> None:
        """Rebuild, after loading, whatever the state leaves out."""

    def prior(self) -> Prior | None:
        """Strangers' scores under the default stages. With no prior, a tiny gallery names nobody.

        Ours are round figures that cover the London set, whose strangers are the most alike.
        """
        return None

    def has_default_stages(self) -> bool:
        """Whether the stages, their settings and their learned gains are the defaults."""
        default = type(self)()

        def stages(model: Recogniser) -> tuple[object, ...]:
            gains = [p.tolist() for name, p in model.named_parameters() if ".log_" in name]
            return (
                model.size,
                gains,
                [(name, type(m), m.extra_repr()) for name, m in model.named_children()],
            )

        return stages(self) == stages(default)

    def sample(self, count: int) -> Tensor:
        """Up to ``count`` rows of the templates, whatever the order they were enrolled in."""
        flat = self.templates.detach().flatten(1)
        few = flat[:, :: max(1, flat.shape[1] // 8)][:, :8].double().cpu()
        # A fixed jumble of a few of each template's own values.
        keys = (few @ torch.arange(2.0, few.shape[1] + 2).double().log() * 1e4).frac().abs()
        return keys.topk(min(count, len(keys))).indices.to(self.labels.device)

    def suspects(self, rows: Tensor, count: int) -> Tensor:
        """Up to ``count`` of ``rows`` that are most worth checking for a wrong name."""
        return rows[:count]

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor:
        """Score enrolled ``rows`` as if every template in a row's own group had not been enrolled.

        With ``groups=self.labels`` each is a stranger. Whoever is left out scores −∞.
        """
        scores = torch.full((len(rows), self.people), -torch.inf, device=rows.device)
        for fold in (groups[rows] % FOLDS).unique():
            kept, tested = groups % FOLDS != fold, groups[rows] % FOLDS == fold
            if kept.any():
                people, labels = self.labels[kept].unique(return_inverse=True)
                spare = self.spare().fit(self.templates[kept], labels, self.views[kept])
                batches = self.templates[rows[tested]].split(self.batch_size)
                scores[tested.nonzero(), people] = torch.cat([spare.score(b) for b in batches])
        return scores

    def wholly(self, barred: Tensor) -> Tensor:
        """``(B, people)``: whose references are all in the ``(B, references)`` mask."""
        probe, row = barred.nonzero().T
        left = self.labels.bincount().repeat(len(barred), 1)
        return left.index_put_((probe, self.labels[row]), left.new_tensor(-1), accumulate=True) == 0

    def spare(self) -> Self:
        """A copy that can be fitted without changing this model."""
        # Fitting replaces buffers, and never writes into them, so the copy can share these.
        shared = [getattr(m, name) for m in self.modules() for name in fitted_names(m)]
        return copy.deepcopy(self, {id(buffer): buffer for buffer in shared})

    def forget(self) -> Self:
        """Drop everything about whoever is enrolled. Learned weights stay."""
        for module in self.modules():
            for name in fitted_names(module):
                setattr(module, name, torch.empty(0, device=getattr(module, name).device))
        return self
