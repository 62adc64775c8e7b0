"""Bringing what an older ``.qface`` file holds to the present format."""

from typing import Any

import torch

from ..detection import Cascades, Detector, HeadAligner
from .fingerprints import test_boxes
from .records import pack_photos
from .roster import Photo
from .specs import Spec, describe, is_built_in
from .storage import Contents

# For each class, the settings that format 1 did not have, at the values that it behaved by.
FORMAT_1_SETTINGS: dict[str, dict[str, Any]] = {
    "qface_torch.nn.embedding.Backbone": {"resize": False},
}
# Models whose scores have since gained a check against strangers, which moves their scale.
RECALIBRATED = {"qface_torch.models.QFace"}


def from_format_1(contents: Contents, detector: Detector | None) -> Contents:
    """Format 1 did not record its detector, so it is the one given, or else the cascades."""
    old, tensors = contents.metadata, dict(contents.tensors)
    trained_on = tensors.pop("taught")
    tensors.pop("shapes", None)
    tensors = {f"model.{name}": tensor for name, tensor in tensors.items()}
    tensors |= {"trained_on": trained_on, "photos": pack_photos([Photo(*p) for p in old["photos"]])}
    detector = detector or Cascades()
    calibrated = old["calibration"] is not None
    stale = old["model"]["_target_"] in RECALIBRATED
    metadata = {
        "model": _with_old_settings(old["model"]),
        "detector": describe(detector),
        "detector_boxes": None if is_built_in(detector) else test_boxes(detector),
        "aligner": describe(HeadAligner()),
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


def _with_old_settings(spec: Spec) -> Spec:
    stages = {
        k: _with_old_settings(v) for k, v in spec.items() if isinstance(v, dict) and "_target_" in v
    }
    return FORMAT_1_SETTINGS.get(spec["_target_"], {}) | spec | stages
