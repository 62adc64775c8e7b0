"""Watching video: the signers' clips, strangers who linger, faces swapped in place, and speed.

python -m benchmarks.video clips speed --video FOLDER
python -m benchmarks.video strangers swaps --faces FOLDER
"""

import csv
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from qface_torch import Gallery
from qface_torch.data.manifests import read_manifest
from qface_torch.data.samples import Sample
from qface_torch.detection import Face
from qface_torch.video import Appearance

from .common import markdown, parser, race
from .opencv_pipeline import OpenCvPipeline

STRANGER = "E"
MINUTE = 60  # frames, at one a second
POSES = 10  # different frames in that minute
RATES = (0.1, 0.01)
SWAP_FRAMES = 30  # of each face, at 30 a second

Clips = list[tuple[Path, str]]


def signers(folder: Path, model: str) -> tuple[Gallery, Clips]:
    """A to D, enrolled from their first clips; and the other clips, with who is in each."""
    gallery = Gallery(model)
    clips = []
    with open(folder / "signers.csv") as file:
        for row in csv.DictReader(file):
            if row["person"] in (*gallery.people, STRANGER):
                clips.append((folder / row["path"], row["person"]))
            else:
                gallery.enroll(row["person"], folder / row["path"])
    return gallery, clips


def names(appearances: Iterable[Appearance]) -> list[str]:
    """The names given, in order, with repeats run together."""
    ordered = sorted(appearances, key=lambda seen: seen.start)
    return [name for name, _ in itertools.groupby(s.person for s in ordered if s.person)]


def join(clips: Clips, file: Path) -> list[tuple[float, float, str]]:
    """Write ``clips`` as one video. Gives the seconds at which each starts and ends."""
    spans = []
    count = 0
    with av.open(str(file), "w") as joined:
        video: Any = joined.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "18"})
        for path, person in clips:
            first = count
            with av.open(str(path)) as clip:
                for picture in clip.decode(video=0):
                    if not count:
                        codec = video.codec_context
                        codec.width, codec.height = picture.width, picture.height
                    pixels = picture.to_ndarray(format="rgb24")
                    joined.mux(video.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
                    count += 1
            spans.append((first / 30, (count - 1) / 30, person))
        joined.mux(video.encode())
    return spans


def clips_row(folder: Path, model: str) -> list[Any]:
    gallery, clips = signers(folder, model)
    answers = [(list(gallery.watch(path)), person) for path, person in clips]
    right = sum(
        bool(seen) and names(seen) == ([] if person == STRANGER else [person])
        for seen, person in answers
    )
    wrong = sum(s.person not in (None, person) for seen, person in answers for s in seen)
    # No two neighbours are the same signer, for as long as that can be arranged.
    turn = {path: [p for _, p in clips[:n]].count(person) for n, (path, person) in enumerate(clips)}
    shuffled = sorted(clips, key=lambda clip: turn[clip[0]])
    with tempfile.TemporaryDirectory() as temporary:
        spans = join(shuffled, Path(temporary, "joined.mp4"))
        joined = list(gallery.watch(Path(temporary, "joined.mp4")))
    same = sum(
        names(s for s in joined if s.start < end + 0.01 and s.end > start - 0.01)
        == names(answers[clips.index(clip)][0])
        for clip, (start, end, _) in zip(shuffled, spans, strict=True)
    )
    return [
        model,
        f"{right} of {len(clips)}",
        wrong,
        max(len(seen) for seen, _ in answers),
        f"{same} of {len(clips)}",
        len(names(gallery.watch(folder / "backs.mp4"))),
    ]


def speed_rows(folder: Path, models: Sequence[str]) -> Iterator[list[Any]]:
    enrolled = [signers(folder, model) for model in models]
    # One clip of each signer, since the peer is slow.
    paths = {person: path for path, person in reversed(enrolled[0][1])}.values()
    peer = OpenCvPipeline()
    counts = []

    def every_frame() -> None:
        counts.append(0)
        for path in paths:
            capture = cv2.VideoCapture(str(path))
            while (grabbed := capture.read())[0]:
                peer.vectors(grabbed[1])
                counts[-1] += 1

    def watched(gallery: Gallery) -> None:
        for path in paths:
            list(gallery.watch(path))

    theirs, *ours = race(every_frame, *(partial(watched, one) for one, _ in enrolled), rounds=3)
    for model, seconds in zip(models, ours, strict=True):
        rates = (round(counts[0] / spent) for spent in (seconds, theirs))
        yield [model, counts[0], *rates, f"{theirs / seconds:.1f}×"]


def halves(faces: Path, name: str) -> tuple[list[Sample], dict[str, list[Sample]]]:
    """Every other person's enrolment photos; and all the photos of the rest, who are strangers."""
    samples = read_manifest(faces / name)
    people = sorted({sample.person for sample in samples if sample.split == "train"})
    strangers = defaultdict(list)
    for sample in samples:
        if sample.person in people[1::2]:
            strangers[sample.person].append(sample)
    return [s for s in samples if s.split == "train" and s.person in people[::2]], strangers


def gallery_of(samples: list[Sample], model: str) -> Gallery:
    gallery = Gallery(model, detect="always")
    gallery.enroll_samples(samples, largest=True, partly=True)
    return gallery


def filmed(pixels: np.ndarray, random: np.random.Generator, shake: float) -> np.ndarray:
    """A photo as one frame of a camera: turned, zoomed and shifted by ``shake``, with grain."""
    height, width = pixels.shape[:2]
    turn, zoom, *shift = shake * random.normal(0, (5, 0.05, 3, 3))
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn, 1 + zoom)
    matrix[:, 2] += shift
    moved = cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
    return np.clip(moved + random.normal(0, 3, moved.shape), 0, 255).astype(np.uint8)


def is_central(box: Sequence[float], frame: np.ndarray) -> bool:
    """Whether a box is the subject's, rather than a bystander's."""
    face = Face(*box[:4])  # type: ignore[arg-type]
    return abs(face.centre[0] - frame.shape[1] / 2) < face.width / 2


def strangers_rows(faces: Path, name: str, model: str) -> Iterator[list[Any]]:
    """Each stranger stands for a minute, and shows every photo of theirs several times."""
    enrolled, strangers = halves(faces, name)
    gallery = gallery_of(enrolled, model)
    random = np.random.default_rng(0)
    named = defaultdict(list)
    for photos in strangers.values():
        stills = itertools.islice(itertools.cycle(photos), POSES)
        poses = [filmed(photo.read().pixels, random, 1) for photo in stills]
        minute = [poses[n] for n in random.integers(POSES, size=MINUTE)]
        for fpir in RATES:
            as_photos = [
                any(m.person and is_central(m.box, pose) for m in gallery.identify(pose, fpir=fpir))
                for pose in poses
            ]
            seen = gallery.watch(minute, fps=1, fpir=fpir)
            in_video = any(s.person and is_central(s.box, poses[0]) for s in seen)
            named[fpir].append((np.mean(as_photos), any(as_photos), in_video))
    for fpir, shares in named.items():
        percents = (f"{100 * share:.1f}%" for share in np.array(shares).mean(0))
        yield [name.split("/")[0], model, len(strangers), fpir, *percents]


def swaps_row(faces: Path, model: str) -> list[Any]:
    """One of London's people, then a stranger in the same place and pose, then the first again."""
    enrolled, strangers = halves(faces, "london/expression.csv")
    gallery = gallery_of(enrolled, model)
    random = np.random.default_rng(0)
    members = [sample for sample in enrolled if sample.view == "0"]
    others = [next(s for s in photos if s.view == "0") for photos in strangers.values()]
    carried = 0
    exact = 0
    for member, other in zip(members, others, strict=False):
        photos = [sample.read().pixels for sample in (member, other, member)]
        frames = [filmed(photo, random, 0.1) for photo in photos for _ in range(SWAP_FRAMES)]
        seen = sorted(gallery.watch(frames), key=lambda one: one.start)
        carried += any(s.person == member.person and s.start < 1.99 and s.end > 0.99 for s in seen)
        exact += [s.person for s in seen] == [member.person, None, member.person]
    return [model, min(len(members), len(others)), carried, exact]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("tables", nargs="+", choices=("clips", "speed", "strangers", "swaps"))
    arguments.add_argument("--video", type=Path, help="the folder of signers.csv and its clips")
    arguments.add_argument("--models", nargs="+", default=["sface", "qface"])
    given = arguments.parse_args()
    for table in given.tables:
        option = "video" if table in ("clips", "speed") else "faces"
        if getattr(given, option) is None:
            arguments.error(f"{table} needs --{option}")
    if "clips" in given.tables:
        columns = ["Clips right", "Wrong names", "Most appearances", "Same when joined"]
        rows: Iterable[list[Any]] = (clips_row(given.video, model) for model in given.models)
        markdown(["Model", *columns, "Named from behind"], rows)
    if "speed" in given.tables:
        rows = speed_rows(given.video, given.models)
        markdown(["Model", "Frames", "Ours, a second", "OpenCV's", "Ratio"], rows)
    if "strangers" in given.tables:
        sets = itertools.product(("lfw/three_each.csv", "london/expression.csv"), given.models)
        rows = (row for name, model in sets for row in strangers_rows(given.faces, name, model))
        columns = ["One photo", "Any of 10 photos", "A minute of video"]
        markdown(["Set", "Model", "Strangers", "fpir", *columns], rows)
    if "swaps" in given.tables:
        rows = (swaps_row(given.faces, model) for model in given.models)
        markdown(["Model", "Swaps", "Name carried over", "All three answers right"], rows)


if __name__ == "__main__":
    main()
