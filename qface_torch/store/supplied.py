"""Building the stages that a file names, out of our classes and what the user has supplied.

A file never imports anything. It is matched to the user's own code by name, and then by what that
code does to a test picture.
"""

import inspect
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch import Tensor, nn

from ..basics.errors import QFaceError, require
from ..detection import CallableDetector, Detector
from ..models import Recogniser
from ..nn import OnnxEmbedding
from ..nn.stage import Stage, clone
from . import fingerprints, specs
from .database import Contents
from .specs import Maker, Spec

# A user's class, a function that makes the module or finds faces, a ready module, a dotted name to
# import, or the path of an ONNX file that has moved.
Supply = type[nn.Module] | Callable[..., Any] | nn.Module | str

MODEL = "model."  # begins the name of each tensor of a model's state
REFERENCES = ("templates", "labels", "views")  # the part of that state which the records hold


class Supplied:
    """The ``stages``, and maybe the ``detector``, that a user gave to open a file."""

    def __init__(self, stages: Iterable[Supply], detector: Detector | None = None) -> None:
        self._detector = detector
        self._network: str | None = None
        self._makers: list[tuple[str, Maker]] = []
        self._functions: dict[str, Any] = {}
        for item in stages:
            if isinstance(item, str | os.PathLike) and str(item).lower().endswith(".onnx"):
                self._network = self._network or str(item)
            elif isinstance(item, nn.Module):
                self._makers.append((type(item).__name__, _copier(item)))
            else:
                maker = specs.imported(item) if isinstance(item, str) else item
                require(
                    callable(maker), f"{item!r} is not a stage's class, a module or a dotted name"
                )
                name = getattr(maker, "__name__", type(maker).__name__)
                self._makers.append((name, maker))
                if not inspect.isclass(maker):
                    self._functions[name] = maker

    def builds(self, spec: Spec) -> Iterator[nn.Module]:
        """Each module that ``spec`` could mean. Two adapters, say, share their class's name."""
        choices = []
        for part in specs.parts(spec):
            if part["_target_"] not in specs.BUILT_IN:
                choices.append([m for name, m in self._makers if name == specs.class_name(part)])
                problem = f"needs the class {part['_target_']}, which is not among the stages given"
                require(choices[-1], problem, "needs_stage")
        for makers in itertools.product(*choices):
            yield specs.build(self._relocated(spec), _in_turn(makers))

    def recorded_model(self, contents: Contents) -> Recogniser:
        """The one model, of those that the user's stages could make, that made the templates."""
        settings, tensors, records = contents
        state = {k.removeprefix(MODEL): v for k, v in tensors.items() if k.startswith(MODEL)}
        if settings["learned"]:
            state |= zip(REFERENCES, records.references_to_fit(), strict=True)
        for model in self.builds(settings["model"]):
            if not isinstance(model, Recogniser):
                raise QFaceError("is damaged: it names no model", "damaged")
            absent, unexpected = model.float().eval().load_state_dict(state, strict=False)
            misfit = [*(set(absent) - _held_elsewhere(model)), *unexpected]
            require(not misfit, f"does not fit its model's classes: {', '.join(sorted(misfit))}")
            recorded = tensors.get("fingerprint")
            if recorded is None or fingerprints.encodes_alike(model, recorded):
                return model
        outside = " or ".join(specs.outside_names(settings["model"]))
        raise QFaceError(
            f"was made with another {outside} than the one supplied, which gives other templates; "
            "supply the one that it was made with"
        )

    def recorded_detector(self, spec: Spec, boxes: list[list[float]] | None) -> Detector:
        """The detector of a file. ``boxes`` is what it found, if it is the user's own."""
        is_function = spec["_target_"] == specs.TARGETS[CallableDetector]
        name = spec["name"] if is_function else specs.class_name(spec)
        given = self._detector
        if boxes is None:
            ours = self._built_detector(spec)
            problem = f"was made with the detector {name}, and must be opened with it"
            require(given is None or type(given) is type(ours), problem)
            return given or ours
        if given is None and not is_function:
            given = self._built_detector(spec)
        elif given is None and name in self._functions:
            given = CallableDetector.of(self._functions[name])
        if given is None:
            raise QFaceError(f"needs the detector {name} that it was made with", "needs_detector")
        detector = clone(given)
        detector.min_face = spec["min_face"]
        # One that finds nothing in the test picture can be told only by its name and settings.
        told_apart = boxes or specs.describe(detector) == spec
        require(
            told_apart and fingerprints.detects_alike(detector, boxes),
            f"was made with the detector {name}, and the one supplied finds other boxes",
        )
        return detector

    def any_detector(self, model: Spec) -> Detector | None:
        """For a file that recorded none: the one given, or a function that is not ``model``'s."""
        needed = specs.outside_names(model)
        spare = (f for name, f in self._functions.items() if name not in needed)
        return self._detector or next(map(CallableDetector.of, spare), None)

    def _built_detector(self, spec: Spec) -> Detector:
        detector = next(self.builds(spec))
        if not isinstance(detector, Detector):
            raise QFaceError("is damaged: it names no detector", "damaged")
        return detector

    def _relocated(self, spec: Spec) -> Spec:
        if self._network and spec["_target_"] == specs.TARGETS[OnnxEmbedding]:
            return spec | {"path": self._network}
        return {k: self._relocated(v) if specs.is_spec(v) else v for k, v in spec.items()}


def tensors_of(model: Recogniser) -> dict[str, Tensor]:
    """What a file keeps of a model's state."""
    elsewhere = _held_elsewhere(model)
    return {MODEL + name: t for name, t in model.state_dict().items() if name not in elsewhere}


def _held_elsewhere(model: Recogniser) -> set[str]:
    """The entries of its state that the records hold, or that are still as downloaded."""
    stages = ((path, stage) for path, stage in model.named_modules() if isinstance(stage, Stage))
    published = ((path, stage) for path, stage in stages if stage.is_as_published())
    return {*REFERENCES, *(f"{path}.{name}" for path, s in published for name in s.state_dict())}


def _copier(module: nn.Module) -> Maker:
    return lambda **_: clone(module)


def _in_turn(makers: Iterable[Maker]) -> Callable[[str], Maker]:
    remaining = iter(makers)
    return lambda _: next(remaining)
