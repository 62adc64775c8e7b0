"""What every recogniser has in common."""

import functools
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import field
from typing import Any, ClassVar, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..basics.errors import require
from ..nn.stage import Count, Stage, fitted, fitted_names, plain_settings
from .priors import Continuity, Prior
from .references import impostor_cosine

# True during a fit that is made only to be scored and thrown away, which should log nothing.
CROSS_VALIDATING: ContextVar[bool] = ContextVar("cross_validating", default=False)
GAIN_TOLERANCE = 1e-5  # by which a gain may differ from its default, and still count as untrained


class Recogniser(Stage):
    """``encode`` crops, ``fit`` to the templates of enrolled ones, and ``score`` other templates.

    A subclass writes three methods: ``describe``, ``learn`` and ``score``. It may also write
    ``compact``, ``prior``, ``pair_prior``, ``crowding``, ``score_without`` and ``explain``. A
    template never depends on who is enrolled, and a model knows nothing of names, thresholds or
    files.

    Args:
        height, width: the size of the crops that it takes.
        preprocess: a module from crops to crops, run before ``describe``.

    Example:
        >>> from qface_torch.models import ColourPca
        >>> model, crops = ColourPca(), torch.rand(3, 3, 56, 48)
        >>> model.fit(model.encode(crops), torch.tensor([0, 1, 2]))(crops).argmax(1).tolist()
        [0, 1, 2]
    """

    height: Count = 112
    width: Count = 96
    preprocess: nn.Module = field(default_factory=nn.Identity)

    templates: Tensor = fitted()
    labels: Tensor = fitted()
    views: Tensor = fitted()

    batch_size: ClassVar[int] = 32
    max_photos: ClassVar[int] = 5000
    crop_margin: ClassVar[float] = 1.3  # the width of a head's crop, in face boxes
    # Stages that ``learn`` never changes, so that every fit can share one copy of them.
    fixed_stages: ClassVar[tuple[str, ...]] = ()
    # Stages that training end to end does without, since they are fitted to whoever is enrolled.
    stages_fitted_later: ClassVar[tuple[str, ...]] = ()
    # The calibrated score from which two groups of faces join. None if it cannot compare a pair.
    group_threshold: ClassVar[float | None] = None
    # Whether templates are unit vectors, and a pair's score is their cosine less any crowding.
    scores_by_cosine: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "prior" not in cls.__dict__:  # an inherited one was measured on another model
            cls.prior = Recogniser.prior  # type: ignore[method-assign]
        if "explain" not in cls.__dict__ and {"describe", "learn", "score"} & cls.__dict__.keys():
            cls.explain = Recogniser.explain  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            16 <= min(self.size) <= max(self.size) <= 512,
            f"the model's height and width must be from 16 to 512, not {self.size}",
        )
        self.register_load_state_dict_post_hook(_relearn)

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the crops that ``encode`` takes."""
        return self.height, self.width

    @property
    def alignment(self) -> Literal["head", "landmarks"]:
        """The crops that it needs: the whole head, or the face aligned by five landmarks."""
        return "head"

    @property
    def people(self) -> int:
        """How many people it was fitted to."""
        self.require_fitted()
        return int(self.labels.max()) + 1

    @property
    def needs_trainer(self) -> bool:
        """Whether fitting needs gradient descent, and nobody has been handed in to run it."""
        return False

    @property
    def encoder(self) -> nn.Module:
        """``encode`` as a module, for ``torch.export``. It shares this model's weights."""
        return Encoder(self).train(self.training)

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
        views = torch.zeros_like(labels) if views is None else views
        self.templates = self.compact(templates)
        self.labels = labels.to(templates.device)
        self.views = views.unique(return_inverse=True)[1].to(templates.device)
        self.learn()
        return self

    def forward(self, images: Tensor) -> Tensor:
        """Raw scores ``(N, people)`` of ``(N, 3, height, width)`` images in [0, 1]."""
        self.require_fitted()
        return self.score(self.encode(images))

    def describe(self, images: Tensor) -> Tensor:
        """Templates of preprocessed images. It must change nothing in the model."""
        raise NotImplementedError

    def learn(self) -> None:
        """Fit the stages to ``self.templates``, ``self.labels`` and ``self.views``."""
        raise NotImplementedError

    def score(self, templates: Tensor) -> Tensor:
        """Raw scores ``(probes, people)``; higher is more alike. It must change nothing."""
        raise NotImplementedError

    def explain(self, image: Tensor, template: Tensor, people: Sequence[int]) -> dict[str, Tensor]:
        """The values between one preprocessed ``image``, its ``template`` and its scores, by name.

        ``people`` are the best match and any rival, for values that belong to one person. A
        subclass that changes ``describe``, ``learn`` or ``score`` does not inherit it.
        """
        return {}

    def compact(self, templates: Tensor) -> Tensor:
        """Templates as they are stored. ``fit`` and ``score`` take either form."""
        return templates

    def prior(self) -> Prior | None:
        """Strangers' scores. With no prior, a tiny gallery names nobody.

        A subclass does not inherit it.
        """
        return None

    def trusted_prior(self) -> Prior | None:
        """:meth:`prior`, if the model still has the default stages that it was measured on."""
        prior = self.prior()
        kind: Any = type(self)
        return prior if prior and _same_stages(self, _with_defaults(kind)) else None

    def video_continuity(self) -> Continuity:
        """How alike two frames of one face are. Once fitted, it allows for how alike people are."""
        return Continuity().above(impostor_cosine(self.templates, self.labels))

    def pair_prior(self) -> Prior | None:
        """One stranger's score against one photo, which the model has been fitted to."""
        return self.prior()

    def crowding(self, templates: Tensor) -> Tensor:
        """``(N,)``: above 0 for a face of a kind whose people the model can hardly tell apart.

        The cosine of two strangers runs higher by the product of their crowdings, so every job
        that compares templates takes that off.
        """
        return torch.zeros(len(templates), device=templates.device)

    def lost_to_crowding(self, template: Tensor, row: int) -> float:
        """What crowding takes off ``template``'s score, where enrolled ``row`` is its closest."""
        return 0.0

    def score_without(self, rows: Tensor, groups: Tensor) -> Tensor | None:
        """Score enrolled ``rows`` as if no template in a row's own group had been enrolled.

        ``groups`` numbers every template. Whoever has no template left scores −∞. A model that has
        no quick way gives None, and is then refitted without them.
        """
        return None

    def search_vectors(self, templates: Tensor) -> Tensor:
        """Unit vectors ``(N, D)`` on the CPU, close where it is likely to find one person."""
        flat = templates.flatten(1).float().cpu()
        return flat if self.scores_by_cosine else F.normalize(flat - flat.mean(0))

    def before_calibration(self) -> None:
        """Called on a gallery's own fitted copy, which it may change."""

    def after_training(self, validation: Iterable[Sequence[Tensor]]) -> None:
        """Called once its weights have changed, with episodes of people that it never saw."""


class Encoder(nn.Module):
    """A model's ``encode``: ``(N, 3, height, width)`` in [0, 1] to ``(N, ...)``."""

    def __init__(self, model: Recogniser) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.encode(images)


@functools.cache
def _with_defaults(kind: type[Recogniser]) -> Recogniser | None:
    try:
        return kind()
    except TypeError:  # it has settings with no default
        return None


def _same_stages(model: Recogniser, default: Recogniser | None) -> bool:
    """Whether each stage has the class and settings of ``default``'s, and untrained gains."""
    if default is None or model.size != default.size:
        return False
    ours, theirs = dict(model.named_children()), dict(default.named_children())
    return ours.keys() == theirs.keys() and all(same_stage(ours[n], theirs[n]) for n in ours)


def same_stage(stage: nn.Module | None, default: nn.Module) -> bool:
    if type(stage) is not type(default) or plain_settings(stage) != plain_settings(default):
        return False
    if getattr(default, "parameter_group", None) != "gains":  # a few numbers that scale the scores
        return True
    pairs = zip(stage.parameters(), default.parameters(), strict=True)
    return all(a.detach().cpu().float().allclose(b.float(), atol=GAIN_TOLERANCE) for a, b in pairs)


def _relearn(model: Recogniser, _: Any) -> None:
    """After ``load_state_dict``, rebuild the fitted buffers that a state leaves out."""
    unsaved = any(fitted_names(part, saved=False) for part in model.modules())
    if unsaved and len(model.templates):
        with torch.no_grad():
            model.learn()
