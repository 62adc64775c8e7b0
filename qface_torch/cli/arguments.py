"""The command line of ``qface``. It is not Hydra's, whose grammar breaks on many file names."""

import argparse
import importlib
import pkgutil
import sys
from typing import Any, NoReturn

from ..console import say
from . import commands

JOBS = {
    "train": "train a model, test it and save it",
    "evaluate": "test a model, or run an experiment",
}
# The commands that most people need come first in the help.
FIRST = ("enroll", "identify", "same", "group", "watch", "serve", "check", "explain", "people")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message} (see {self.prog} --help)")
        sys.exit(2)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"qface {version('qface-torch')}")
        parser.exit()


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="qface", description="Name the faces in photos, or say unknown.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in sorted(names, key=lambda name: (*FIRST, name).index(name)):
        importlib.import_module(f"{commands.__name__}.{name}").register(choices)
    for name, summary in JOBS.items():
        choices.add_parser(name, help=summary + " (Hydra options)")
    return parser.parse_args(argv)
