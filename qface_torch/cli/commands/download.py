"""``qface download``."""

from pathlib import Path

from ...basics.text import printable
from ...nn import weights
from .. import options
from ..options import Arguments, Commands


def register(commands: Commands) -> None:
    summary = "save the weights of sface in a folder, for a machine with no network"
    options.command(commands, "download", run, summary).add_argument("folder", type=Path)


def run(arguments: Arguments) -> int:
    weights.download(arguments.folder)
    print(printable(f"To use them, set {weights.FOLDER_VARIABLE}={arguments.folder.resolve()}"))
    return 0
