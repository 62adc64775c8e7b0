"""Bringing what an older ``.qface`` file holds to the present format."""

from typing import Any

import torch

from ..detection import Cascades, HeadAligner
from .records import pack_photos
from .roster import Photo
from .specs import Spec, describe
from .storage import Contents

# For each class, the settings that format 1 did not have, at the values that it behaved by.
FORMAT_1_SETTINGS: dict[str, dict[str, Any]] = {
    "qface_torch.nn.embedding.Backbone": {"generic": True},
    "qface_torch.nn.QuaternionCorrelator": {"axes": None, "close": None},
    "qface_torch.nn.MaxProductFuzzy": {"adaptive": False},
    "qface_torch.models.FldaFfnn": {
        "candidates": 1,
        "photos": 6,
        "nearest_by": "lda",
        "solve": 0.0,
        "vote": 0.02,
    },
}
# The buffers that those classes have gained, and that their old settings never read.
UNUSED_BUFFERS = {
    "qface_torch.nn.QuaternionCorrelator": ("basis", "sketches"),
    "qface_torch.models.FldaFfnn": ("coordinates",),
}
# A user's subclass of one of them has its own name, but is known by these settings.
INHERITED_SETTINGS = {
    "qface_torch.nn.QuaternionCorrelator": {"scales", "band", "leaders"},
    "qface_torch.nn.MaxProductFuzzy": {"psr_width", "p_width", "peak_width"},
    "qface_torch.models.FldaFfnn": {"homomorphic", "lda", "check"},
}
# Models whose scores have since gained a check against strangers, which moves their scale.
RECALIBRATED = {"qface_torch.models.QFace"}


def from_format_1(contents: Contents) -> Contents:
    """Format 1 did not record its detector, so the cascades are assumed until one is given."""
    old, tensors = contents.metadata, dict(contents.tensors)
    trained_on = tensors.pop("taught")
    tensors.pop("shapes", None)
    tensors = {f"model.{name}": tensor for name, tensor in tensors.items()}
    tensors |= _unused_buffers(old["model"], "model")
    tensors |= {"trained_on": trained_on, "photos": pack_photos([Photo(*p) for p in old["photos"]])}
    calibrated = old["calibration"] is not None
    stale = old["model"]["_target_"] in RECALIBRATED
    metadata = {
        "model": _with_old_settings(old["model"]),
        "detector": describe(Cascades()),
        "detector_boxes": None,
        "detector_assumed": True,
        "aligner": describe(HeadAligner(longer_side=True)),
        "kind": old["kind"],
        "kind_was_guessed": old["kind_was_guessed"],
        "calibrated": calibrated,
        "calibration": None if stale else old["calibration"],
        "fpir": 0.01,
        "threshold": old["threshold"],
        "origin": old["origin"],
    }
    names = [photo[0] for photo in old["photos"]]
    if old["names"] != sorted(set(names)):  # which ``unpack`` then reports
        tensors["model.labels"] = torch.full((len(names),), -1)
    return contents._replace(metadata=metadata, tensors=tensors)


def with_present_scores(contents: Contents) -> Contents:
    """Without the calibration of an ``SFace`` that had no background, so that it is set again."""
    model = contents.metadata["model"]
    if "stranger_shift" not in model or "background" in model:
        return contents
    return contents._replace(metadata=contents.metadata | {"calibration": None})


def _with_old_settings(spec: Spec) -> Spec:
    stages = {name: _with_old_settings(stage) for name, stage in _stages(spec).items()}
    return FORMAT_1_SETTINGS.get(_base_class(spec), {}) | spec | stages


def _unused_buffers(spec: Spec, path: str) -> dict[str, torch.Tensor]:
    empty = {f"{path}.{name}": torch.empty(0) for name in UNUSED_BUFFERS.get(_base_class(spec), ())}
    for name, stage in _stages(spec).items():
        empty |= _unused_buffers(stage, f"{path}.{name}")
    return empty


def _stages(spec: Spec) -> dict[str, Spec]:
    return {k: v for k, v in spec.items() if isinstance(v, dict) and "_target_" in v}


def _base_class(spec: Spec) -> str:
    bases = (name for name, settings in INHERITED_SETTINGS.items() if settings <= spec.keys())
    return next(bases, spec["_target_"])
