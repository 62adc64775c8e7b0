"""Every speed ratio of ``model=qface`` in one run, and a plot of accuracy against speed."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from qface_torch import Gallery
from qface_torch.data.orl import orl_faces
from qface_torch.research.evaluation import metrics, plots

from .accuracy import MODELS
from .common import markdown, merit, parser, race, run, trials
from .opencv_pipeline import OpenCvPipeline
from .peers import HAVE_DLIB, PEERS, Dlib, OpenCv, OpenCvDeep, dlib_models, run_peer, tuned_lbph

Row = list[str]
OURS = ["sface", *MODELS]


def versus(name: str, ours: float, theirs: float, unit: str = "ms") -> Row:
    return [name, f"{ours:.3g} {unit}", f"{theirs:.3g} {unit}", f"{theirs / ours:.3g}×"]


def on_orl() -> Iterator[Row]:
    faces = orl_faces()
    enrolled, probes = (list(half.reshape(-1, 112, 92)) for half in (faces[:, :5], faces[:, 5:]))
    labels, each = np.arange(200) // 5, 1000 / len(probes)

    def enrol() -> Gallery:
        gallery = Gallery("qface")
        for person, photos in enumerate(faces):
            gallery.enroll(str(person), photos[:5])
        gallery.fit()
        return gallery

    gallery, tuned, default = enrol(), tuned_lbph(), OpenCv("LBPH")
    for peer in (tuned, default):
        peer.enroll(enrolled, labels)
    batch, single, *lbph = race(
        lambda: list(gallery.identify_many(probes)),
        lambda: [gallery.identify(probe) for probe in probes],
        lambda: tuned.predict(probes),
        lambda: default.predict(probes),
    )
    yield versus("A probe on ORL, in a batch / tuned LBPH", each * batch, each * lbph[0])
    if HAVE_DLIB:
        chips = [Dlib().chip(np.dstack([probe] * 3)) for probe in probes[:20]]
        batch, deep = race(
            lambda: list(gallery.identify_many(probes)),
            lambda: dlib_models()[3].compute_face_descriptor(chips),
            rounds=3,
        )
        yield versus(
            "The same / dlib's network alone, in a batch", each * batch, 1000 * deep / len(chips)
        )
    rgb = [np.dstack([probe] * 3) for probe in probes[:20]]
    batch, deep = race(
        lambda: list(gallery.identify_many(probes)),
        lambda: [OpenCvDeep().prepare(probe) for probe in rgb],
        rounds=3,
    )
    yield versus("The same / OpenCV's YuNet and SFace", each * batch, 1000 * deep / len(rgb))
    yield versus("One probe alone from Python / default LBPH", each * single, each * lbph[1])
    ours, fisher = race(enrol, lambda: OpenCv("Fisher").enroll(enrolled, labels))
    yield versus("Enrolling ORL's 200 images / Fisherfaces", ours, fisher, "s")


def on_photos(faces: Path | None, folder: Path) -> Iterator[Row]:
    """Pointing'04 at 640×480 or, without it, ORL faces on a plain ground."""
    if faces:
        samples = trials(faces)["Pointing'04, detected"].samples[::5]
        photos = [(s.person, Image.fromarray(s.read().pixels).resize((640, 480))) for s in samples]
    else:
        crops = [
            (str(p), Image.fromarray(f).resize((230, 280)))
            for p, row in enumerate(orl_faces())
            for f in row[:2]
        ]
        photos = [(p, ImageOps.expand(c, (205, 100), 60).convert("RGB")) for p, c in crops]
    gallery, paths = Gallery("qface"), [folder / f"{number}.jpg" for number in range(len(photos))]
    for path, (person, photo) in zip(paths, photos, strict=True):
        photo.save(path, quality=90)
        if int(path.stem) % 2 == 0 and gallery.detector(np.array(photo)):
            gallery.enroll(person, path, largest=True)
    paths = paths[1::2]  # those that were not enrolled
    gallery.save(file := folder / "gallery.qface")
    if HAVE_DLIB:
        ours, theirs = race(
            lambda: list(gallery.identify_many(paths)),
            lambda: [Dlib(upsample=0).prepare(np.array(Image.open(path))) for path in paths],
            rounds=3,
        )
        yield versus(
            "A folder of 640×480 photos, file to name / dlib",
            1000 * ours / len(paths),
            1000 * theirs / len(paths),
        )
    peer = OpenCvPipeline()
    ours, theirs = race(
        lambda: list(gallery.identify_many(paths)),
        lambda: [peer.vectors(np.asarray(cv2.imread(str(path)))) for path in paths],
        rounds=3,
    )
    each = 1000 / len(paths)
    yield versus("The same / OpenCV's YuNet and SFace", each * ours, each * theirs)
    Image.open(paths[1]).resize((4000, 3000)).save(large := folder / "large.jpg", quality=90)
    small, big = race(
        lambda: gallery.identify(paths[1]), lambda: gallery.identify(large), rounds=21
    )
    yield versus("A 640×480 photo / the same at 12 megapixels", 1000 * small, 1000 * big)
    commands = (["-c", "import torch"], ["-m", "qface_torch", "identify", str(file), str(paths[1])])
    bare, whole = race(
        *(
            lambda c=c: subprocess.run([sys.executable, *c], check=True, capture_output=True)
            for c in commands
        ),
        rounds=9,
    )
    yield versus("`import torch` / `qface identify` on one photo", bare, whole, "s")


def at_scale(people: int, exhaustive: int) -> Iterator[Row]:
    def measure(count: int, *more: str) -> dict[str, float]:
        command = [sys.executable, "-m", "benchmarks.scale", str(count), *more]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    small = measure(252)
    yield versus(
        "A probe against 1,260 references / tuned LBPH", small["probe_ms"], small["lbph_ms"]
    )
    tenth, large = measure(people // 10), measure(people, f"--exhaustive={exhaustive}")
    yield versus(
        f"A probe against {people:,} people × 5 / tuned LBPH", large["probe_ms"], large["lbph_ms"]
    )
    yield versus(
        f"Enrolling {people // 10:,} people / {people:,}",
        tenth["enrol_seconds"],
        large["enrol_seconds"],
        "s",
    )
    yield versus(
        f"Adding one person to {people:,} / enrolling them all",
        large["add_seconds"],
        large["enrol_seconds"],
        "s",
    )
    yield [
        "Saving that gallery; loading it",
        f"{large['save_seconds']:.2f} s; {large['load_seconds']:.2f} s",
        "",
        "",
    ]
    yield ["Its peak memory", f"{large['peak_bytes'] / 1e9:.2f} GB", "", ""]
    yield ["Its file, for each photo", f"{large['photo_bytes'] / 1e3:.2f} kB", "", ""]
    yield [
        "Its rank1; dir; fpir; fpir on strangers posed as the enrolled were",
        "; ".join(f"{large[k]:.1%}" for k in ("rank1", "dir", "fpir", "fpir_as_enrolled")),
        "",
        "",
    ]
    if exhaustive:
        rates = (f"{large[k]:.1%}" for k in ("shortlist_rank1", "every_pair_rank1"))
        yield [f"Its rank1 on {exhaustive} probes: the shortlist / every pair", *rates, ""]


def draw(file: Path) -> None:
    trial = trials(None)["ORL, 5 each"]
    points = {
        name: (r.outcomes, r.metrics()["probe_ms"]) for name in OURS for r in [run(trial, name)]
    }
    points |= {
        name: (r.outcomes, r.probe_ms)
        for name, makers in PEERS.items()
        for r in [max((run_peer(make, trial) for make in makers), key=lambda r: merit(r.outcomes))]
    }
    figure, (axes,) = plots.panels(1, 1, (6.4, 3.8))
    for name, (outcomes, milliseconds) in points.items():
        errors = max(0.05, 100 - 100 * (metrics.mean_rate(outcomes, "rank1") or 0))
        axes.plot(milliseconds, errors, "o", color=plots.BLUE if name in OURS else plots.GREY)
        axes.annotate(
            name,
            (milliseconds, errors),
            (5, -9 if name in ("flda_ffnn", "quaternion_fuzzy", "Eigenfaces") else 3),
            textcoords="offset points",
            fontsize=9,
        )
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="ms a probe",
        ylabel="rank-1 errors, %",
        title="ORL, five each, 10 splits: lower left is better",
    )
    axes.margins(0.12)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=120)


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--people", type=int, default=10_000, help="the largest gallery; 0 skips those rows"
    )
    options.add_argument(
        "--exhaustive", type=int, default=200, help="probes to correlate with all of it"
    )
    options.add_argument("--plot", type=Path, default=Path("outputs/speed.png"))
    arguments = options.parse_args()

    def rows() -> Iterator[Row]:
        yield from on_orl()
        with tempfile.TemporaryDirectory() as folder:
            yield from on_photos(arguments.faces, Path(folder))
        if arguments.people:
            yield from at_scale(arguments.people, arguments.exhaustive)

    markdown(["first / second", "first", "second", "ratio"], rows())
    draw(arguments.plot)
    print(f"\nPlot: {arguments.plot}")


if __name__ == "__main__":
    main()
