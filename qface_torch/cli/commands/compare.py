"""``qface compare``."""

from pathlib import Path

from ...basics.errors import require
from ...data.images import looks_like_image
from .. import options
from ..options import Arguments, Commands


def register(commands: Commands) -> None:
    add = options.command(commands, "compare", run, "put finished runs side by side").add_argument
    add("runs", nargs="+", type=Path, help="output folders; the first is the baseline")
    add("--format", choices=("table", "csv", "latex"), default="table")
    add(
        "--output",
        type=Path,
        default=Path("outputs/comparison"),
        metavar="DIR",
        help="for the CSV, LaTeX and figures",
    )


def run(arguments: Arguments) -> int:
    for path in arguments.runs:
        require(
            path.is_dir() or not (path.suffix and looks_like_image(path)),
            f"{path}: is a photo; `qface same A B` compares two photos, and this compares runs",
        )
    from ...research.evaluation.compare import compare_runs

    compare_runs(arguments.runs, arguments.format, arguments.output)
    return 0
