"""``model=sface`` beside OpenCV's YuNet and SFace, from files to names, in one run.

Set ``QFACE_PRECISION=float32`` for the figures of a processor without bfloat16.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from qface_torch import Gallery
from qface_torch.data.manifests import read_manifest
from qface_torch.data.orl import read_orl
from qface_torch.data.samples import Sample

from .common import markdown, parser, race
from .opencv_pipeline import OpenCvPipeline

PHOTOS = 64
GROUP = 40


def portraits(faces: Path | None) -> list[Sample]:
    """Pointing'04's cluttered office photos within 30° of frontal or, without them, ORL."""
    if faces is None:
        return read_orl()[::3]
    samples = read_manifest(faces / "pointing04/pose.csv")
    return [sample for sample in samples if abs(float(sample.view)) <= 30]


def photo(sample: Sample, size: tuple[int, int]) -> Image.Image:
    image = Image.fromarray(sample.read().pixels)
    if image.width < image.height:  # a crop, which is laid on a plain ground
        image = image.crop((-104, -56, image.width + 104, image.height + 57))
    return image.resize(size, Image.Resampling.BICUBIC)


def with_grain(image: Image.Image) -> Image.Image:
    """An enlarged photo is smoother, and so decodes sooner, than a camera's own."""
    noise = np.random.default_rng(0).integers(-4, 5, (image.height, image.width, 1), np.int16)
    return Image.fromarray((np.array(image) + noise).clip(0, 255).astype(np.uint8))


def write_inputs(samples: Sequence[Sample], folder: Path) -> dict[str, list[Path]]:
    spread = samples[:: max(1, len(samples) // PHOTOS)][:PHOTOS]
    small = [folder / f"{number}.jpg" for number in range(len(spread))]
    for sample, path in zip(spread, small, strict=True):
        photo(sample, (640, 480)).save(path, quality=90)
    # At a picture's own size, OpenCV finds no face over some 400 pixels, so this one stands back.
    centre = np.array(photo(spread[0], (1000, 750)))
    large = Image.fromarray(np.pad(centre, ((1125, 1125), (1500, 1500), (0, 0)), "edge"))
    with_grain(large).save(folder / "large.jpg", quality=90)
    group = Image.new("RGB", (1920, 1080))
    for place, sample in enumerate(spread[:GROUP]):
        middle = photo(sample, (320, 240)).crop((40, 12, 280, 228))
        group.paste(middle, (place % 8 * 240, place // 8 * 216))
    group.save(folder / "group.jpg", quality=90)
    return {"small": small, "large": [folder / "large.jpg"], "group": [folder / "group.jpg"]}


def rows(faces: Path | None, folder: Path) -> Iterator[list[str]]:
    samples, gallery, peer = portraits(faces), Gallery("sface"), OpenCvPipeline()
    gallery.enroll_samples([s for s in samples if s.split != "test"], largest=True)
    inputs = write_inputs([s for s in samples if s.split != "train"], folder)
    references = gallery.records.templates.numpy()

    def theirs(paths: Sequence[Path]) -> int:
        pictures = (np.asarray(cv2.imread(str(path))) for path in paths)
        return sum(len((peer.vectors(bgr)[1] @ references.T).argmax(1)) for bgr in pictures)

    def batched(paths: Sequence[Path]) -> int:
        return sum(len(found) for found in gallery.identify_many(paths) if isinstance(found, list))

    def singly(paths: Sequence[Path]) -> int:
        return sum(len(gallery.identify(path)) for path in paths)

    for name, ours, paths in [
        ("A folder of 640×480 photos", batched, inputs["small"]),
        ("The same, one at a time", singly, inputs["small"]),
        ("A 12-megapixel JPEG", singly, inputs["large"]),
        (f"A group of {GROUP}, at 1920×1080", singly, inputs["group"]),
    ]:
        found = f"{ours(paths)} / {theirs(paths)}"
        seconds = race(lambda o=ours, p=paths: o(p), lambda p=paths: theirs(p), rounds=3)  # type: ignore[misc]
        times = [f"{1000 * spent / len(paths):.1f} ms" for spent in seconds]
        yield [name, *times, f"{seconds[1] / seconds[0]:.1f}×", found]

    gallery.save(file := folder / "gallery.qface")
    identify = ["-m", "qface_torch", "identify", str(file), str(inputs["small"][0])]
    whole, bare = race(lambda: _python(*identify), lambda: _python("-c", "import torch"))
    name = "`qface identify` on one photo, beside `import torch`"
    yield [name, f"{whole:.2f} s", f"{bare:.2f} s", f"{whole / bare:.2f}× the time", ""]


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main() -> None:
    arguments = parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        columns = ["a photo, file to name", "sface", "OpenCV", "speed", "faces found"]
        markdown(columns, rows(arguments.faces, Path(folder)))


if __name__ == "__main__":
    main()
