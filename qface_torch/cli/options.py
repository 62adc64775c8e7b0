"""The arguments that several commands share, and what they ask for."""

import argparse
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..basics.errors import require
from ..data.images import file_bytes
from ..data.samples import Sample
from ..data.sources import samples_of
from ..detection import DETECTORS
from ..gallery import Gallery, Snapshot

Arguments = argparse.Namespace
Parser = argparse.ArgumentParser
Commands = Any  # what ``add_subparsers`` returns

STANDARD_INPUT = "-"


def command(
    commands: Commands, name: str, run: Callable[[Arguments], int], summary: str, trouble: int = 1
) -> Parser:
    """Add a command. It exits with ``trouble`` on bad input."""
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=run, trouble=trouble)
    parser.add_argument(
        "--key-file", type=Path, metavar="FILE", help="the key of a sealed gallery (or QFACE_KEY)"
    )
    return parser


def add_gallery(parser: Parser, name: str = "gallery", purpose: str = "a .qface file") -> None:
    """The gallery's file, and what it takes to open it. ``name`` may be an option's."""
    parser.add_argument(name, type=Path, help=purpose)
    parser.add_argument(
        "--stage",
        action="append",
        default=[],
        metavar="MODULE.NAME",
        help="your own class or detector, or a moved .onnx file, if the gallery needs one",
    )


def add_model(parser: Parser) -> None:
    """The pipeline of a new gallery, or of a job that needs none."""
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="sface (the default, where its weights can be had), qface, one of the papers' models, "
        "or FILE.onnx",
    )
    parser.add_argument("--detector", choices=list(DETECTORS), help="by default, the model's own")


def add_detect(parser: Parser) -> None:
    parser.add_argument(
        "--detect",
        choices=("auto", "always", "never"),
        default="auto",
        help="whether to find faces, or take each picture as a ready-made crop",
    )


def add_min_face(parser: Parser) -> None:
    parser.add_argument(
        "--min-face", type=int, metavar="PIXELS", help="the width of the smallest face to look for"
    )


def add_threshold(parser: Parser, fpir: str = "the share of strangers that may get a name") -> None:
    parser.add_argument("--fpir", type=float, help=fpir)
    parser.add_argument("--threshold", type=float, help="the score to exceed; 2 is an fpir of 0.01")


def add_format(parser: Parser) -> None:
    parser.add_argument("--format", choices=("table", "json", "csv"), default="table")


def load_options(arguments: Arguments) -> dict[str, Any]:
    """For ``Gallery.load`` and ``Gallery.editing``."""
    return {"stages": arguments.stage, "key": arguments.key_file}


def load_gallery(arguments: Arguments) -> Gallery:
    return Gallery.load(arguments.gallery, **load_options(arguments))


def load_snapshot(arguments: Arguments) -> Snapshot:
    asked = {name: getattr(arguments, name) for name in ("fpir", "threshold", "min_face")}
    return load_gallery(arguments).snapshot(**asked)


def photos_of(names: Iterable[str], person: str = "") -> list[Sample]:
    """The photos that a command names: files, folders, and ``-`` for standard input."""
    names = list(names)
    require(names.count(STANDARD_INPUT) <= 1, "standard input (-) can be read only once")
    samples = []
    for name in names:
        if name == STANDARD_INPUT:
            samples.append(Sample(file_bytes(sys.stdin.buffer), person, name))
        else:
            samples += samples_of(Path(name), person)
    require(samples, f"{names[0]}: holds no photos")
    return samples
