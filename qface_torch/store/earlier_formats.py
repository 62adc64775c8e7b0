"""Reading files of formats 1 and 2: safetensors, with JSON metadata and a checksum of both."""

import hashlib
import json
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..basics.errors import QFaceError, require
from ..detection import Cascades, HeadAligner
from .database import DAMAGED, Contents, require_known
from .faces import FaceRecord
from .records import DISAGREE, GEOMETRY, Records, TemplateForm, numbered, template_bytes
from .specs import Spec, describe, is_spec
from .tables import Table

FORMAT_KEY = "qface_format"  # in the header
LENGTH = 8  # bytes, at the start of a safetensors file, that give the length of its header
PHOTO_FIELDS = ("person", "name", "digest", "view", "flaws")
FOREIGN = "is damaged, or is not a .qface file"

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


Metadata = dict[str, Any]
Tensors = dict[str, Tensor]


def begins(start: bytes) -> bool:
    """Whether a file that has this ``start`` may be one."""
    return start[LENGTH : LENGTH + 1] == b"{"


def parse(data: bytes) -> tuple[Metadata, Tensors]:
    """The header and the tensors, which need ``data`` no more."""
    try:
        # safetensors gives metadata only for a file on disk, which a sealed one must never be.
        end = LENGTH + int.from_bytes(data[:LENGTH], "little")
        header = dict(json.loads(data[LENGTH:end])["__metadata__"])
        require_known(int(header[FORMAT_KEY]), 2)
        with torch.inference_mode(False), torch.device("cpu"):
            return header, safetensors.torch.load(data)
    except (safetensors.SafetensorError, RecursionError):
        raise QFaceError(FOREIGN, "damaged") from None


def read(header: Metadata, tensors: Tensors) -> tuple[Contents, str]:
    """The contents as format 3 has them, verified, and the file's checksum."""
    checksum = _checksum(f"{header[FORMAT_KEY]} {header['qface']}", tensors)
    require(header["sha256"] == checksum, DAMAGED, "damaged")
    reader = _format_1 if header[FORMAT_KEY] == "1" else _format_2
    settings, tensors, photos = reader(json.loads(header["qface"]), tensors)
    templates, labels, _ = (tensors.pop(f"model.{n}") for n in ("templates", "labels", "views"))
    records = _records(photos, templates)
    require(np.array_equal(records.labels, labels), DISAGREE, "damaged")
    later = {"learned": bool(len(records)), "thumbnails": True}
    return Contents(settings | later, tensors, records), checksum


def _format_2(settings: Metadata, tensors: Tensors) -> tuple[Metadata, Tensors, Metadata]:
    photos = json.loads(tensors.pop("photos").numpy().tobytes().decode(errors="surrogatepass"))
    model = settings["model"]
    if "stranger_shift" in model and "background" not in model:  # an SFace, whose scores have moved
        settings["calibration"] = None
    return settings, tensors, photos


def _format_1(old: Metadata, tensors: Tensors) -> tuple[Metadata, Tensors, Metadata]:
    """It did not record its detector, so the cascades are assumed until one is given."""
    trained_on = tensors.pop("taught")
    tensors.pop("shapes", None)
    tensors = {f"model.{name}": tensor for name, tensor in tensors.items()}
    tensors |= _unused_buffers(old["model"], "model") | {"trained_on": trained_on}
    stale = old["model"]["_target_"] in RECALIBRATED
    settings = {
        "model": _with_old_settings(old["model"]),
        "detector": describe(Cascades()),
        "detector_boxes": None,
        "detector_assumed": True,
        "aligner": describe(HeadAligner(longer_side=True)),
        "kind": old["kind"],
        "kind_was_guessed": old["kind_was_guessed"],
        "calibrated": old["calibration"] is not None,
        "calibration": None if stale else old["calibration"],
        "fpir": 0.01,
        "threshold": old["threshold"],
        "origin": old["origin"],
    }
    faces = [FaceRecord(*photo) for photo in old["photos"]]
    photos = {name: [getattr(face, name) for face in faces] for name in PHOTO_FIELDS}
    return settings, tensors, photos


def _records(photos: Metadata, templates: Tensor) -> Records:
    """A photo and a face for each row of the columns ``photos``. No face has a box."""
    count, names = len(templates), sorted(set(photos["person"]))
    require({len(column) for column in photos.values()} == {count}, DISAGREE, "damaged")
    if not count:
        return Records()
    face = {name: photos[name] for name in ("view", "flaws")} | {
        "photo": np.arange(count) + 1,
        "person": numbered(photos["person"]) + 1,
        "geometry": np.full((count, GEOMETRY), np.nan, np.float32),
        "template": template_bytes(templates),
    }
    return Records(
        Table.of("person", len(names), {"name": names}),
        Table.of("photo", count, photos),
        Table.of("face", count, face),
        form=TemplateForm.of(templates),
    )


def _checksum(text: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _with_old_settings(spec: Spec) -> Spec:
    stages = {name: _with_old_settings(stage) for name, stage in _stages(spec).items()}
    return FORMAT_1_SETTINGS.get(_base_class(spec), {}) | spec | stages


def _unused_buffers(spec: Spec, path: str) -> dict[str, torch.Tensor]:
    empty = {f"{path}.{name}": torch.empty(0) for name in UNUSED_BUFFERS.get(_base_class(spec), ())}
    for name, stage in _stages(spec).items():
        empty |= _unused_buffers(stage, f"{path}.{name}")
    return empty


def _stages(spec: Spec) -> dict[str, Spec]:
    return {k: v for k, v in spec.items() if is_spec(v)}


def _base_class(spec: Spec) -> str:
    bases = (name for name, settings in INHERITED_SETTINGS.items() if settings <= spec.keys())
    return next(bases, spec["_target_"])
