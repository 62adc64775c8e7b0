"""From a gallery's state to the contents of its file, and back."""

from dataclasses import asdict
from typing import Any

import torch

from ..basics.errors import QFaceError, require
from ..basics.runtime import inference
from ..detection import Aligner
from ..matching.calibration import Calibration
from ..matching.index import Index
from ..matching.thresholds import OperatingPoint
from ..nn.stage import clone, forget, plain_settings
from ..recognition import Pipeline
from ..store import fingerprints, specs
from ..store.database import Contents
from ..store.faces import joined_keys
from ..store.supplied import Supplied, tensors_of
from .state import Learned, State

SAME_FRAMING = 1.05  # a ratio of sizes, well within how much a detector's boxes vary


def pack(state: State) -> Contents:
    """With what the model has learned of these people, if it has done so yet."""
    pipeline, index = state.pipeline, state.learned.index
    model = index.model if index else pipeline.model
    model_spec, detector_spec = specs.describe(model), specs.describe(pipeline.detector)
    own_detector = specs.outside_names(detector_spec)
    settings = {
        "model": model_spec,
        "detector": detector_spec,
        "detector_boxes": fingerprints.test_boxes(pipeline.detector) if own_detector else None,
        "detector_assumed": state.detector_assumed,
        "aligner": specs.describe(pipeline.aligner),
        "kind": pipeline.kind,
        "kind_was_guessed": pipeline.guessed,
        "learned": index is not None,
        "calibrated": state.calibrated,
        "calibration": asdict(index.calibration) if index and index.calibration else None,
        **asdict(state.point),
        "thumbnails": state.thumbnails,
        "origin": state.origin,
    }
    tensors = tensors_of(model) | {"trained_on": torch.from_numpy(state.trained_on)}
    if specs.outside_names(model_spec):
        tensors["fingerprint"] = fingerprints.test_template(pipeline.model)
    return Contents(settings, tensors, state.records)


def unpack(contents: Contents, supplied: Supplied) -> State:
    """The gallery in a file, given whatever of its pipeline is the user's own."""
    try:
        with torch.inference_mode(False), inference():
            return _state(contents, supplied)
    except QFaceError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, IndexError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise QFaceError(f"does not fit its model's classes: {cause}") from error


def require_alike(ours: Pipeline, theirs: Pipeline) -> None:
    """Refuse two pipelines whose templates cannot be compared."""
    for stage in ("model", "detector", "aligner"):
        a, b = (specs.essentials(specs.describe(getattr(one, stage))) for one in (ours, theirs))
        first, second = map(specs.class_name, (a, b))
        how = f"{first} and {second}" if first != second else f"{first} with other settings"
        require(a == b, f"the galleries have different {stage}s ({how}), so their templates differ")
    margins = [plain_settings(one.aligner).get("margin", 1) for one in (ours, theirs)]
    require(
        max(margins) <= SAME_FRAMING * min(margins),
        "the galleries' aligners have different margins, so their templates differ",
    )
    require(
        fingerprints.encodes_alike(ours.model, fingerprints.test_template(theirs.model)),
        "the galleries' models have different weights, so their templates differ",
    )


def _state(contents: Contents, supplied: Supplied) -> State:
    settings, tensors, records = contents
    fitted = supplied.recorded_model(contents)
    model = forget(clone(fitted, [getattr(fitted, name) for name in fitted.fixed_stages]))
    aligner: Any = next(supplied.builds(settings["aligner"]))
    require(isinstance(aligner, Aligner), "is damaged: it names no aligner", "damaged")
    given = supplied.any_detector(settings["model"]) if settings["detector_assumed"] else None
    detector = given or supplied.recorded_detector(settings["detector"], settings["detector_boxes"])
    threshold, raw = settings["threshold"], not settings["calibrated"]
    calibration = settings["calibration"] and Calibration(**settings["calibration"])
    ready = settings["learned"] and (calibration or (raw and threshold is not None))
    return State(
        Pipeline(detector, aligner, model, settings["kind"], settings["kind_was_guessed"]),
        OperatingPoint(settings["fpir"] if threshold is None else None, threshold),
        records,
        calibrated=settings["calibrated"],
        thumbnails=settings["thumbnails"],
        origin=settings["origin"],
        trained_on=joined_keys(tensors["trained_on"].numpy()),
        checked=records.face.last_id,
        detector_assumed=settings["detector_assumed"] and given is None,
        learned=Learned(Index(records.people, fitted, calibration, raw) if ready else None),
    )
