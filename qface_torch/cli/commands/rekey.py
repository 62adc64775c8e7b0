"""``qface rekey``."""

from pathlib import Path

from ...basics.text import printable
from ...store.storage import rekey
from .. import options
from ..options import Arguments, Commands


def register(commands: Commands) -> None:
    parser = options.command(commands, "rekey", run, "set, change or remove a gallery's key")
    parser.add_argument("gallery", type=Path, help="a .qface file")
    new = parser.add_mutually_exclusive_group(required=True)
    new.add_argument("--new-key-file", type=Path, metavar="FILE", help="the key from now on")
    new.add_argument("--remove-key", action="store_true", help="leave the file unsealed")


def run(arguments: Arguments) -> int:
    rekey(arguments.gallery, arguments.key_file, arguments.new_key_file)
    state = "no longer sealed" if arguments.remove_key else "sealed with the new key"
    print(printable(f"{arguments.gallery} is {state}."))
    return 0
