"""Which paper's system a run tested, and how the model that ran departs from it.

The departures are found by comparing the model itself with the paper's literal preset. The tables
here only give them words: a setting that they lack is shown as its option.
"""

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from omegaconf import OmegaConf
from torch import nn

from ..gallery import Gallery
from ..models import FldaFfnn, QuaternionFuzzy, Recogniser
from ..models.base import same_stage
from ..nn import FuzzyLDA, LearnedIllumination, MaxProductFuzzy, OrientedGradients, QuaternionViews
from ..nn.parts import PartsCorrelator
from ..nn.stage import plain_settings, settings
from ..store import specs
from .config import CONF, make_model

# The words for a setting whose value is not the literal preset's. None leaves it to its option.
Wording = Callable[[Any], str | None]

NO_PREPROCESS = {"_target_": "torch.nn.Identity"}
STAGE_NAMES: dict[type, str] = {
    LearnedIllumination: "illumination stage",
    QuaternionViews: "quaternion network",
    OrientedGradients: "oriented gradients",
    PartsCorrelator: "patch correlation",
}
STARTING_WIDTHS = ("fuzzy.psr_width", "fuzzy.p_width")  # which training moves
POOLS = {"reference": "a filter for each reference", "person": "a filter for each person"}


@dataclass(frozen=True, eq=False)
class Paper:
    """A paper, and the words for a model's departures from it.

    Attributes:
        system: the model that it describes.
        literal_preset: the ``model=`` that follows it most closely.
        threshold: on the raw output; None if the paper never answers "unknown".
        stages: what it calls each of its stages.
        additions: where each stage that it lacks would go.
        wordings: by a setting's dotted name.
    """

    citation: str
    system: type[Recogniser]
    literal_preset: str
    threshold: float | None
    stages: Mapping[str, str]
    additions: Mapping[str, str]
    wordings: Mapping[str, Wording]


def _width(measure: str) -> Wording:
    return lambda width: f"{measure} width {width:g}" if width else f"no membership of {measure}"


WONG = Paper(
    citation='Wong, Lee, Loo and Lock (2013), "Quaternion based fuzzy neural network classifier '
    "for MPIK dataset's view-invariant color face image recognition\"",
    system=QuaternionFuzzy,
    literal_preset="quaternion_fuzzy_paper",
    threshold=0.6,
    stages={"correlator": "quaternion correlator", "fuzzy": "max-product fuzzy classifier"},
    additions={"preprocess": "before the correlator"},
    wordings={
        "shortlist": lambda count: f"a shortlist of {count} references",
        "correlator.filter": lambda kind: f"{kind.upper()} filters in place of UOTSDF",
        "correlator.pool": POOLS.get,
        "correlator.alpha": lambda alpha: f"less whitening (alpha {alpha:g})",
        "correlator.scales": lambda scales: f"{len(scales)} scales" if scales[1:] else None,
        "fuzzy.psr_width": _width("PSR"),
        "fuzzy.p_width": _width("p-value"),
        "fuzzy.peak_width": lambda _: "a membership of the peak's height",
        "fuzzy.ridge": lambda ridge: f"a damped inverse ({ridge:g})",
        "fuzzy.direct": lambda share: f"{share:g} of each membership added to its output",
        "fuzzy.neighbours": lambda count: f"only the {count} strongest memberships",
        "fuzzy.adaptive": lambda _: "damping and view weights that follow the probe",
    },
)
BOZORGTABAR = Paper(
    citation="Bozorgtabar, Azami and Noorian (2012), "
    '"Illumination invariant face recognition using Fuzzy LDA and FFNN"',
    system=FldaFfnn,
    literal_preset="flda_ffnn_paper",
    threshold=None,
    stages={
        "truncation": "histogram truncation",
        "homomorphic": "homomorphic filter",
        "features": "raw pixels",
        "pca": "PCA",
        "lda": "Fuzzy LDA",
        "network": "network",
    },
    additions={"preprocess": "before the paper's stages", "check": "to check the best candidates"},
    wordings={
        "homomorphic.low": lambda gain: f"a homomorphic gain of {gain:g} on the illumination",
        "homomorphic.cutoff": lambda cycles: f"a homomorphic cutoff of {cycles:g} cycles",
        "homomorphic.squash": lambda _: "tanh in place of the homomorphic filter's exponential",
        "pca.components": lambda count: f"{count} principal components",
        "lda.neighbours": lambda k: f"memberships from {k} neighbours" if k else "crisp LDA",
        "lda.shrinkage": lambda share: f"LDA shrinkage {share:g}",
        "network": lambda _: "nearest neighbour in place of the network",
        "network.hidden": lambda count: f"{count} hidden units",
        "mirror": lambda _: "mirrored copies of the enrolled photos",
        "smoothing": lambda cells: f"features blurred by {cells:g} cells",
    },
)


def paper_of(model: Recogniser) -> Paper | None:
    """The paper whose system ``model`` is, however changed."""
    if isinstance(model, QuaternionFuzzy):
        return WONG
    if isinstance(model, FldaFfnn):
        fuzzy = isinstance(model.lda, FuzzyLDA) and model.lda.neighbours > 0
        if fuzzy or model.network is not None:  # with neither, it is Fisherfaces
            return BOZORGTABAR
    return None


def attribution(gallery: Gallery) -> dict[str, Any] | None:
    """The ``paper`` entry of ``metrics.json``; None for a model of neither paper.

    ``is_literal`` says that the model is the literal preset's. Its threshold may still depart.
    """
    model = gallery.pipeline.model
    if (paper := paper_of(model)) is None:
        return None
    of_model = list(_model_departures(paper, model, trained=len(gallery.trained_on) > 0))
    return {
        "citation": paper.citation,
        "literal_preset": paper.literal_preset,
        "literal_options": f"model={paper.literal_preset}" + _threshold_options(paper),
        "is_literal": not of_model,
        "departures": [*of_model, *_threshold_departures(paper, gallery)],
    }


@functools.cache
def literal_model(paper: Paper) -> Recogniser:
    """What ``model=`` gives for the paper's literal preset, whether or not Hydra is running."""
    preset = OmegaConf.load(CONF / "model" / f"{paper.literal_preset}.yaml")
    spec: Any = OmegaConf.to_container(OmegaConf.merge(specs.describe(paper.system()), preset))
    del spec["defaults"]
    return make_model(spec, NO_PREPROCESS)


def _model_departures(paper: Paper, model: Recogniser, trained: bool) -> Iterator[str]:
    """Other stages first, since they matter most; then other settings; then training."""
    if type(model) is not paper.system:
        yield f"the subclass {type(model).__name__}"
    own, literal = settings(model), settings(literal_model(paper))
    swapped = [
        name
        for name in (*paper.additions, *paper.stages)
        if type(own[name]) is not type(literal[name])
    ]
    for name in swapped:
        yield _stage_words(paper, name, own[name], trained)
    kept = {name: value for name, value in literal.items() if name not in swapped}
    tuned = [stage for stage in model.children() if _has_learned_widths(stage)]
    for key, value in _other_settings(own, kept):
        if tuned and key in STARTING_WIDTHS:
            continue
        words = paper.wordings[key](value) if key in paper.wordings else None
        yield words or f"model.{key}={json.dumps(value, separators=(',', ':'))}".replace('"', "")
    for stage in tuned:
        widths = stage.get_parameter("log_widths").exp().tolist()
        yield f"learned membership widths ({', '.join(f'{width:.3g}' for width in widths)})"
    if trained:
        yield "trained end to end"


def _other_settings(
    own: Mapping[str, Any], literal: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """The dotted name and value of each of ``own`` that differs, within stages of one class too."""
    for name, expected in literal.items():
        if isinstance(expected, nn.Module):
            yield from _other_settings(
                plain_settings(own[name]), plain_settings(expected), f"{name}."
            )
        elif own[name] != expected:
            yield prefix + name, own[name]


def _stage_words(paper: Paper, name: str, stage: nn.Module | None, trained: bool) -> str:
    if stage is None or type(stage) is nn.Identity:
        words = paper.wordings[name](stage) if name in paper.wordings else None
        return words or f"no {paper.stages.get(name, name)}"
    called = STAGE_NAMES.get(type(stage), type(stage).__name__)
    if any(p.requires_grad for p in stage.parameters()):
        called = f"{'learned' if trained else 'learnable'} {called}"
    place = paper.additions.get(name) or f"in place of the {paper.stages[name]}"
    return f"{called} {place}"


def _has_learned_widths(stage: nn.Module) -> bool:
    fuzzy = type(stage) is MaxProductFuzzy
    return fuzzy and not same_stage(stage, MaxProductFuzzy(**plain_settings(stage)))


def _threshold_departures(paper: Paper, gallery: Gallery) -> Iterator[str]:
    if not gallery.calibrated and gallery.threshold == paper.threshold:
        return
    ours = (
        "a calibrated threshold" if gallery.calibrated else f"a threshold of {gallery.threshold:g}"
    )
    if paper.threshold is None:
        yield f'{ours} for "unknown", where the paper always names someone'
    else:
        yield f"{ours} in place of the paper's {paper.threshold:g}"


def _threshold_options(paper: Paper) -> str:
    return "" if paper.threshold is None else f" calibrate=false threshold={paper.threshold:g}"
