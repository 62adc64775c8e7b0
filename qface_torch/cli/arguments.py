"""The command line of ``qface``. It is not Hydra's, whose grammar breaks on many file names."""

import argparse
import sys
from pathlib import Path
from typing import NoReturn

from ..console import say
from ..models import MODELS
from . import commands

JOBS = {
    "train": "train a model, test it and save it",
    "evaluate": "test a model, or run an experiment",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see {self.prog} --help)")
        sys.exit(2)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="qface", description="Name the faces in photos, or say unknown.")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    parsers = {}
    for name, run, summary in [
        ("enroll", commands.enroll, "create or extend a gallery"),
        ("identify", commands.identify, "name the faces in photos"),
        ("verify", commands.identify, "check that each photo shows one named person; exit 0 if so"),
        ("list", commands.list_people, "show who is enrolled"),
        ("remove", commands.remove, "forget a person, or one of their photos"),
    ]:
        sub = parsers[name] = choices.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run, person=None)
        sub.add_argument("gallery", type=Path, help="a .qface file")
        sub.add_argument(
            "--stage",
            action="append",
            default=[],
            metavar="MODULE.CLASS",
            help="your class, if the file needs one",
        )
        if name in ("verify", "remove"):
            sub.add_argument("person")
        if name in ("identify", "verify", "list"):
            sub.add_argument("--format", choices=("table", "json", "csv"), default="table")

    add = parsers["enroll"].add_argument
    add("photos", nargs="+", type=Path, help="a folder with a sub-folder a person, or a manifest")
    add("--person", help="take the arguments as photos, or folders of photos, of this person")
    add("--largest", action="store_true", help="use the largest of several faces")
    add(
        "--detect",
        choices=("auto", "always", "never"),
        default="auto",
        help="whether to find faces",
    )
    add("--fpir", type=float, help="the share of strangers that may get a name (default 0.01)")
    add(
        "--model",
        choices=[name for name in MODELS if name not in ("embedding", "flda_ffnn")],
        help="default qface",
    )
    add("--like", type=Path, metavar="FILE", help="use the model, as trained, of this .qface file")

    for name in ("identify", "verify"):
        add = parsers[name].add_argument
        add("photos", nargs="+", type=Path, help="photos, or folders of them")
        add("--fpir", type=float, help="the share of strangers that may get a name")
        add("--threshold", type=float, help="the score to exceed; 2 is an fpir of 0.01")
        add("--top", type=int, default=1, metavar="K", help="list the K best people")
        add("--annotate", type=Path, metavar="DIR", help="save the photos with boxes and names")

    parsers["list"].add_argument("--photos", action="store_true", help="list every photo")
    parsers["remove"].add_argument("--photo", help="only this photo: its file, its name or its id")

    sub = choices.add_parser("compare", help="put finished runs side by side")
    sub.set_defaults(run=commands.compare)
    sub.add_argument("runs", nargs="+", type=Path, help="output folders; the first is the baseline")
    sub.add_argument("--format", choices=("table", "csv", "latex"), default="table")
    sub.add_argument(
        "--output",
        type=Path,
        default=Path("outputs/comparison"),
        metavar="DIR",
        help="for the CSV, LaTeX and figure",
    )
    for name, summary in JOBS.items():
        choices.add_parser(name, help=summary + " (Hydra options)")
    return parser.parse_args(argv)
