"""Other recognisers, behind one small interface. Install them with the ``peers`` extra."""

import importlib.util
import math
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from qface_torch.data.images import frame
from qface_torch.data.samples import Sample
from qface_torch.detection.framing import SURELY_CROP
from qface_torch.models import ColourPca
from qface_torch.recognition import Pipeline
from qface_torch.recognition.choices import new_pipeline
from qface_torch.research.evaluation.runs import Trial
from qface_torch.research.evaluation.scores import Outcome

from .opencv_pipeline import ADVISED_THRESHOLD, OpenCvPipeline

opencv: Any = cv2  # its type stubs lack cv2.face
SIZE = (112, 92)
CROP_MARGIN = 0.3  # of its width
HAVE_DLIB = all(importlib.util.find_spec(name) for name in ("dlib", "face_recognition_models"))


class Peer:
    """``prepare`` turns RGB pixels into the peer's input; ``predict`` gives labels and scores."""

    equalize = False
    detects = False  # whether it finds faces itself, rather than take our crops
    threshold = math.inf  # the score above which its makers advise giving a name

    def prepare(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[:2] != SIZE:
            pixels = frame(pixels, SIZE).permute(1, 2, 0).numpy()
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        return cv2.equalizeHist(grey) if self.equalize else grey

    def enroll(self, inputs: Sequence[np.ndarray], labels: np.ndarray) -> None:
        raise NotImplementedError

    def predict(self, inputs: Sequence[np.ndarray]) -> list[tuple[int, float]]:
        raise NotImplementedError


class OpenCv(Peer):
    def __init__(self, kind: str, *settings: int, equalize: bool = False) -> None:
        self.model = getattr(opencv.face, f"{kind}FaceRecognizer_create")(*settings)
        self.equalize = equalize

    def enroll(self, inputs: Sequence[np.ndarray], labels: np.ndarray) -> None:
        self.model.train(list(inputs), labels)

    def predict(self, inputs: Sequence[np.ndarray]) -> list[tuple[int, float]]:
        return [(label, -distance) for label, distance in map(self.model.predict, inputs)]


class Nearest(Peer):
    """Nearest neighbour by the cosine of ``embed``."""

    def embed(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(inputs)

    def enroll(self, inputs: Sequence[np.ndarray], labels: np.ndarray) -> None:
        self.references, self.labels = self._unit(inputs), labels

    def predict(self, inputs: Sequence[np.ndarray]) -> list[tuple[int, float]]:
        cosines = self._unit(inputs) @ self.references.T
        return list(zip(self.labels[cosines.argmax(1)], cosines.max(1), strict=True))

    def _unit(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        vectors = self.embed(inputs)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class PcaLda(Nearest):
    """scikit-learn's PCA, then its LDA with shrinkage."""

    def __init__(self, components: int, equalize: bool = False) -> None:
        self.components, self.equalize = components, equalize

    def enroll(self, inputs: Sequence[np.ndarray], labels: np.ndarray) -> None:
        from sklearn.decomposition import PCA
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.pipeline import make_pipeline

        steps = [PCA(min(self.components, len(inputs) - 1), random_state=0)]
        if len(labels) > len(set(labels)):  # LDA needs more photos than people
            steps.append(LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.5))
        self.pipeline = make_pipeline(*steps).fit(self._rows(inputs), labels)
        super().enroll(inputs, labels)

    def embed(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return self.pipeline.transform(self._rows(inputs))

    def _rows(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(inputs).reshape(len(inputs), -1).astype(np.float32)


class Dlib(Nearest):
    """dlib's HOG detector, five landmarks and ResNet. Finding no face, it takes the frame."""

    detects = True

    def __init__(self, upsample: int = 1) -> None:
        self.upsample = upsample

    def chip(self, pixels: np.ndarray) -> np.ndarray:
        dlib, detector, landmarks, _ = dlib_models()
        whole = dlib.rectangle(0, 0, pixels.shape[1], pixels.shape[0])
        box = max(detector(pixels, self.upsample), key=lambda box: box.area(), default=whole)
        return dlib.get_face_chip(pixels, landmarks(pixels, box))

    def prepare(self, pixels: np.ndarray) -> np.ndarray:
        return np.array(dlib_models()[3].compute_face_descriptor(self.chip(pixels)))


class OpenCvDeep(Nearest):
    """OpenCV's YuNet and SFace, on the most central face.

    A small picture is padded first, which finds a crop's face. Finding none, it takes the frame.
    """

    detects = True
    threshold = ADVISED_THRESHOLD

    def prepare(self, pixels: np.ndarray) -> np.ndarray:
        margin = round(CROP_MARGIN * pixels.shape[1]) * (max(pixels.shape) <= SURELY_CROP)
        bgr = np.pad(pixels[..., ::-1], ((margin, margin), (margin, margin), (0, 0)))
        peer = _opencv_pipeline()
        faces = peer.faces(bgr)
        if not len(faces):
            whole = frame(pixels[..., ::-1].copy(), (112, 112)).permute(1, 2, 0).contiguous()
            return peer.recogniser.feature(whole.numpy())[0].copy()
        offsets = faces[:, :2] + faces[:, 2:4] / 2 - np.divide(bgr.shape[1::-1], 2)
        return peer.vector(bgr, faces[np.linalg.norm(offsets, axis=1).argmin()])


@cache
def _opencv_pipeline() -> OpenCvPipeline:
    return OpenCvPipeline(confidence=0.6)  # it does best here when it misses the fewest faces


@cache
def dlib_models() -> tuple[Any, Any, Any, Any]:
    dlib: Any = importlib.import_module("dlib")
    package: Any = importlib.util.find_spec("face_recognition_models")
    folder = Path(package.origin).with_name("models")
    landmarks = dlib.shape_predictor(str(folder / "shape_predictor_5_face_landmarks.dat"))
    network = dlib.face_recognition_model_v1(
        str(folder / "dlib_face_recognition_resnet_model_v1.dat")
    )
    return dlib, dlib.get_frontal_face_detector(), landmarks, network


def tuned_lbph(equalize: bool = False) -> OpenCv:
    return OpenCv("LBPH", 2, 8, 4, 4, equalize=equalize)


# Each row reports a peer's best setting for that row, chosen on the probes themselves.
PEERS: dict[str, list[Callable[[], Peer]]] = {
    "Eigenfaces": [lambda: OpenCv("Eigen", 80), lambda: OpenCv("Eigen", 80, equalize=True)],
    "Fisherfaces": [lambda: OpenCv("Fisher"), lambda: OpenCv("Fisher", equalize=True)],
    "PCA + LDA": [lambda: PcaLda(50), lambda: PcaLda(150), lambda: PcaLda(150, True)],
    "LBPH": [lambda: OpenCv("LBPH")],
    "LBPH, tuned": [tuned_lbph, lambda: OpenCv("LBPH", 2, 8, 8, 8)],
    "YuNet + SFace": [OpenCvDeep],
}
if HAVE_DLIB:
    PEERS["dlib"] = [Dlib]


class PeerResult(NamedTuple):
    outcomes: list[Outcome]
    enroll_seconds: float
    probe_ms: float


_prepared: dict[tuple[Any, ...], tuple[np.ndarray | None, float, Sample]] = {}


def run_peer(make: Callable[[], Peer], trial: Trial) -> PeerResult:
    """A peer on the same splits as our models. Where we detect, the shallow ones get our crops."""
    outcomes, enrolling, probing = [], 0.0, 0.0
    for repeat in range(trial.repeats):
        peer, split = make(), trial.protocol.split(trial.samples, trial.seed + repeat)
        enrolled, probes = (
            [_input(peer, s, trial.detect != "never") for s in part] for part in split
        )
        found = [(x, s.person) for x, _, s in enrolled if x is not None]
        people, labels = np.unique([person for _, person in found], return_inverse=True)
        start = time.perf_counter()
        peer.enroll([x for x, _ in found], labels)
        middle = time.perf_counter()
        answers = iter(peer.predict([x for x, _, _ in probes if x is not None]))
        probing += time.perf_counter() - middle + sum(seconds for _, seconds, _ in probes)
        enrolling += middle - start + sum(seconds for _, seconds, _ in enrolled)
        for (x, _, _), sample in zip(probes, split.probes, strict=True):
            label, score = (0, None) if x is None else next(answers)
            rank = 1 if score is not None and people[label] == sample.person else None
            probe = (repeat, sample.name, sample.person, sample.view, sample.person in people)
            status = "match" if score is not None and score > peer.threshold else "unknown"
            outcomes.append(Outcome(*probe, status, peer.threshold, score=score, true_rank=rank))
    return PeerResult(outcomes, enrolling / trial.repeats, 1000 * probing / len(outcomes))


@cache
def _our_crops() -> Pipeline:
    return new_pipeline(ColourPca(*SIZE), "always")


@cache
def _our_crop(path: Path) -> tuple[list[np.ndarray], float]:
    """The head in a photo, if our cascades find one, and the seconds that they took."""
    sample = Sample(path, "", str(path))
    picture, start = _our_crops().read(sample), time.perf_counter()
    crop = _our_crops().subject(sample, picture)[0]
    return [crop.pixels.permute(1, 2, 0).numpy()] if crop else [], time.perf_counter() - start


def _input(peer: Peer, sample: Sample, detect: bool) -> tuple[np.ndarray | None, float, Sample]:
    """A peer's input and the seconds that it took. Each is made once, and charged at every use."""
    deep = peer.detects
    clean = sample.extras.get("degradation", "clean") == "clean"
    source = sample.source if isinstance(sample.source, Path) else id(sample.source)
    key = (deep and type(peer), peer.equalize, detect and not deep, source, clean or sample.degrade)
    if key not in _prepared:
        picture = sample.read()
        start = time.perf_counter()
        frames = [picture.pixels]
        if detect and not deep:
            frames, seconds = _our_crop(Path(sample.name))
            start = time.perf_counter() - seconds
        _prepared[key] = (
            peer.prepare(frames[0]) if frames else None,
            time.perf_counter() - start,
            sample,
        )
    return _prepared[key][0], _prepared[key][1], sample
