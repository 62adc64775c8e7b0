"""What a gallery's file holds: its people, and the pipeline that made their templates."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..basics.errors import QFaceError, require
from ..basics.runtime import inference
from ..detection import Aligner, CallableDetector, Detector
from ..gallery.state import Learned, State
from ..matching.calibration import Calibration
from ..matching.index import Index
from ..models import Recogniser
from ..nn.stage import clone, forget
from ..recognition.pipeline import Pipeline
from . import fingerprints, specs
from .migration import from_format_1, with_present_scores
from .records import pack_photos, unpack_photos
from .roster import Roster
from .storage import Contents

MODEL = "model."  # begins the name of each tensor of the model's state
SAME_FRAMING = 1.05  # a ratio of sizes, well within how much a detector's boxes vary
DISAGREE = "is damaged: its names, photos and templates do not agree; enrol its people again"


def pack(state: State) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The metadata and the tensors of a file."""
    pipeline = state.pipeline
    index = state.index() if len(state.roster) else None
    model, detector = index.model if index else pipeline.model, pipeline.detector
    metadata = {
        "model": specs.describe(model),
        "detector": specs.describe(detector),
        "detector_boxes": None
        if specs.is_built_in(detector)
        else fingerprints.test_boxes(detector),
        "detector_assumed": state.detector_assumed,
        "aligner": specs.describe(pipeline.aligner),
        "kind": pipeline.kind,
        "kind_was_guessed": pipeline.guessed,
        "calibrated": state.calibrated,
        "calibration": asdict(index.calibration) if index and index.calibration else None,
        "fpir": state.fpir,
        "threshold": state.threshold,
        "origin": state.origin,
    }
    published = _published(model)
    tensors = {MODEL + k: v for k, v in model.state_dict().items() if k not in published}
    tensors["photos"] = pack_photos(state.roster.photos)
    tensors["trained_on"] = torch.from_numpy(state.trained_on)
    if not specs.is_built_in(model):
        tensors["fingerprint"] = fingerprints.test_template(pipeline.model)
    return metadata, tensors


def unpack(
    contents: Contents, stages: Sequence[specs.Supplied], detector: Detector | None
) -> State:
    """The gallery in a file, given whatever of its pipeline is the user's own."""
    try:
        with torch.inference_mode(False), inference():
            if contents.version == 1:
                contents = from_format_1(contents)
            contents = with_present_scores(contents)
            return _state(contents.metadata, contents.tensors, stages, detector)
    except QFaceError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise QFaceError(f"does not fit its model's classes: {cause}") from error


def require_alike(ours: Pipeline, theirs: Pipeline) -> None:
    """Refuse two pipelines whose templates cannot be compared."""
    for stage in ("model", "detector", "aligner"):
        a, b = (specs.essentials(getattr(one, stage)) for one in (ours, theirs))
        first, second = (spec["_target_"].rpartition(".")[2] for spec in (a, b))
        how = f"{first} and {second}" if first != second else f"{first} with other settings"
        require(a == b, f"the galleries have different {stage}s ({how}), so their templates differ")
    margins = [getattr(one.aligner, "margin", 1) for one in (ours, theirs)]
    require(
        max(margins) <= SAME_FRAMING * min(margins),
        "the galleries' aligners have different margins, so their templates differ",
    )
    require(
        fingerprints.encodes_alike(ours.model, fingerprints.test_template(theirs.model)),
        "the galleries' models have different weights, so their templates differ",
    )


def _state(
    metadata: dict[str, Any],
    tensors: dict[str, Tensor],
    stages: Sequence[specs.Supplied],
    detector: Detector | None,
) -> State:
    fitted = _model(metadata["model"], tensors, stages)
    aligner = next(specs.candidates(metadata["aligner"], stages))
    require(isinstance(aligner, Aligner), "is damaged: it names no aligner")
    assert isinstance(aligner, Aligner)
    model = forget(clone(fitted, [getattr(fitted, name) for name in fitted.fixed_stages]))
    assumed = metadata["detector_assumed"]
    if assumed and (own := detector or _function_among(stages, metadata["model"])):
        finder, assumed = own, False
    else:
        finder = _detector(metadata, stages, detector)
    pipeline = Pipeline(finder, aligner, model, metadata["kind"], metadata["kind_was_guessed"])
    roster = _roster(tensors, fitted)
    calibration = metadata["calibration"] and Calibration(**metadata["calibration"])
    raw = not metadata["calibrated"]
    ready = len(roster) and (calibration or (raw and metadata["threshold"] is not None))
    return State(
        pipeline,
        roster,
        calibrated=metadata["calibrated"],
        fpir=metadata["fpir"],
        threshold=metadata["threshold"],
        origin=metadata["origin"],
        trained_on=tensors["trained_on"].numpy(),
        checked=len(roster),
        detector_assumed=assumed,
        learned=Learned(Index(roster, fitted, calibration, raw) if ready else None),
    )


def _model(
    spec: specs.Spec, tensors: dict[str, Tensor], stages: Sequence[specs.Supplied]
) -> Recogniser:
    """The one model, of those that the user's ``stages`` could make, that made these templates."""
    state = {k.removeprefix(MODEL): v for k, v in tensors.items() if k.startswith(MODEL)}
    require(len(state["templates"]) == len(state["labels"]) == len(state["views"]), DISAGREE)
    require(not len(state["labels"]) or state["labels"].min() >= 0, DISAGREE)
    for model in specs.candidates(specs.relocated(spec, stages), stages):
        require(isinstance(model, Recogniser), "is damaged: it names no model")
        assert isinstance(model, Recogniser)
        model.float().eval()
        absent, unexpected = model.load_state_dict(state, strict=False)
        misfit = [*(set(absent) - _published(model)), *unexpected]
        require(not misfit, f"does not fit its model's classes: {', '.join(sorted(misfit))}")
        if "fingerprint" not in tensors or fingerprints.encodes_alike(
            model, tensors["fingerprint"]
        ):
            return model
    raise QFaceError(
        f"was made with another {' or '.join(specs.outside_names(spec))} than the one supplied, "
        "which gives other templates; supply the one that it was made with"
    )


def _detector(
    metadata: dict[str, Any], stages: Sequence[specs.Supplied], given: Detector | None
) -> Detector:
    spec, boxes = metadata["detector"], metadata["detector_boxes"]
    is_function = spec["_target_"] == specs.target_of(CallableDetector)
    name = spec["name"] if is_function else spec["_target_"].rpartition(".")[2]
    if boxes is None or (given is None and not is_function):
        detector = next(specs.candidates(spec, stages))
        require(
            given is None or type(given) is type(detector),
            f"was made with the detector {name}, and must be opened with it",
        )
        given = given or detector  # type: ignore[assignment]
    elif given is None:
        function = specs.functions(stages).get(name)
        given = function and CallableDetector.of(function)
    require(
        isinstance(given, Detector),
        f"needs the detector {name} that it was made with; supply it with "
        "Gallery.load(path, detector=…), or --stage MODULE.FUNCTION",
    )
    assert given
    if boxes is not None:
        given = clone(given)
        given.min_face = spec["min_face"]
        named_alike = boxes or specs.describe(given) == spec
        require(
            named_alike and fingerprints.detects_alike(given, boxes),
            f"was made with the detector {name}, and the one supplied finds other boxes",
        )
    return given


def _function_among(stages: Sequence[specs.Supplied], model: specs.Spec) -> Detector | None:
    """The first of ``stages`` that is a function and makes no stage of the ``model``."""
    needed = specs.outside_names(model)
    spare = (f for name, f in specs.functions(stages).items() if name not in needed)
    return next((CallableDetector.of(function) for function in spare), None)


def _roster(tensors: dict[str, Tensor], model: Recogniser) -> Roster:
    photos = unpack_photos(tensors["photos"])
    require(len(photos) == len(model.templates), DISAGREE)
    if not photos:
        return Roster()
    roster = Roster().adding(photos, model.templates)
    require(np.array_equal(roster.people.numbers, model.labels.numpy()), DISAGREE)
    return roster


def _published(model: Recogniser) -> set[str]:
    """The entries of the model's state that are still as downloaded, and need not be saved."""
    return {
        f"{path}.{name}"
        for path, stage in model.named_modules()
        if getattr(stage, "is_as_published", bool)()
        for name in stage.state_dict()
    }
