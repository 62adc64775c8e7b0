"""``qface identify`` and ``qface verify``."""

from collections.abc import Iterator
from pathlib import Path

from ...basics.errors import QFaceError, require
from ...console import track
from ...recognition.answers import CLAIM, COLUMNS, REASONS, REMARKS, Row, rows_for
from .. import options
from ..advice import complain
from ..options import Arguments, Commands
from ..output import print_rows

YES, NO, TROUBLE = 0, 1, 2  # the exit status of a question
# Each score stands beside the name that it belongs to.
VERIFY_TABLE = (
    "path",
    "status",
    "claimed",
    "score",
    "threshold",
    "best_match",
    "best_match_score",
    "box",
)


def register(commands: Commands) -> None:
    identify = options.command(commands, "identify", run, "name the faces in photos")
    identify.set_defaults(person=None)
    summary = "check that each photo shows one named person: exit 0 if so, 1 if not, 2 for trouble"
    verify = options.command(commands, "verify", run, summary, TROUBLE)
    for parser in identify, verify:
        options.add_gallery(parser)
        if parser is verify:
            parser.add_argument("person")
        add = parser.add_argument
        add("photos", nargs="+", help="photos, folders of them, or - for standard input")
        add("--top", type=int, default=1, metavar="K", help="list the K best people")
        add("--annotate", type=Path, metavar="DIR", help="save the photos with boxes and names")
        options.add_threshold(parser)
        options.add_min_face(parser)
        options.add_format(parser)


def run(arguments: Arguments) -> int:
    require(arguments.top > 0, f"--top must be 1 or more, not {arguments.top}")
    snapshot = options.load_snapshot(arguments)
    claim = arguments.person
    claim = None if claim is None else snapshot.records.enrolled(claim)
    samples = options.photos_of(arguments.photos)
    if arguments.annotate:
        arguments.annotate.mkdir(parents=True, exist_ok=True)
    statuses = {YES}

    def rows() -> Iterator[Row]:
        answers = zip(samples, snapshot.identify(samples, arguments.top, claim), strict=True)
        for sample, answer in track(answers, "identifying", len(samples)):
            if isinstance(answer, QFaceError):
                complain(answer)
                statuses.add(arguments.trouble)
            else:
                if claim is not None and not any(match.person for match in answer):
                    statuses.add(NO)
                if arguments.annotate:
                    from ..annotate import annotate

                    annotate(sample, answer, arguments.annotate, claim)
            yield from rows_for(sample.name, answer, snapshot.threshold, arguments.top, claim)

    print_rows(rows(), arguments.format, _columns(arguments), _with_runners_up)
    return max(statuses)


def _columns(arguments: Arguments) -> list[str]:
    runners_up = ["runners_up"] if arguments.top > 1 else []
    verifying = arguments.person is not None
    if arguments.format == "table":
        return [*(VERIFY_TABLE if verifying else COLUMNS), *runners_up]
    return [*COLUMNS, *runners_up, "error", *REASONS, *(CLAIM if verifying else ()), *REMARKS]


def _with_runners_up(row: Row) -> Row:
    others = row.get("candidates", [])[1:]
    return row | {"runners_up": "; ".join(f"{c['person']} ({c['score']:.2f})" for c in others)}
