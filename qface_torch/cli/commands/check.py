"""``qface check``."""

import json
from itertools import groupby

from ...basics.text import counted, printable
from ...console import say, track
from ...gallery.checking import Report, check
from ...recognition.answers import Row
from .. import options
from ..advice import REMEDIES
from ..options import Arguments, Commands
from ..output import print_rows

COLUMNS = ("kind", "person", "photo", "other", "message", "advice")
TABLE = ("kind", "message", "advice")
LISTED = 20  # findings of each kind in a table, unless all are asked for


def register(commands: Commands) -> None:
    summary = "find misfiled and poor photos, and estimate how well a gallery will work"
    parser = options.command(commands, "check", run, summary)
    options.add_gallery(parser)
    parser.add_argument(
        "--all", action="store_true", help=f"list more than {LISTED} of a kind in the table"
    )
    options.add_threshold(parser)
    options.add_format(parser)


def run(arguments: Arguments) -> int:
    gallery = options.load_gallery(arguments)
    report = check(gallery.snapshot(fpir=arguments.fpir, threshold=arguments.threshold), track)
    rows = [finding._asdict() for finding in report.findings]
    for row in rows:
        if remedy := REMEDIES.get(row["kind"]):
            row["advice"] = f"{row['advice'].removesuffix('.')} with `{remedy}`."
    if arguments.format == "json":
        print(json.dumps(vars(report) | {"findings": rows}, indent=1))
    elif arguments.format == "csv":
        print_rows(rows, "csv", COLUMNS)
        say(_verdict(report))
    else:
        _print_table(rows, arguments.all)
        print(printable(_verdict(report)))
    return 0


def _print_table(rows: list[Row], whole: bool) -> None:
    kinds = [list(some) for _, some in groupby(rows, lambda row: row["kind"])]
    if rows:
        print_rows(rows if whole else [r for some in kinds for r in some[:LISTED]], "table", TABLE)
    left = [f"{len(some) - LISTED} more {some[0]['kind']}" for some in kinds if len(some) > LISTED]
    if left and not whole:
        print(f"Not listed: {', '.join(left)}. --all lists them.")


def _verdict(report: Report) -> str:
    found = counted(len(report.findings), "finding") if report.findings else "Nothing to mend"
    text = f"{found} in {counted(report.photos, 'photo')} of {counted(report.people, 'person')}. "
    if report.named is None:
        return text + "Nobody has two photos, so how many would be named is not known."
    return text + (
        f"About {report.named:.0%} of new photos like these would be named "
        f"({counted(report.tried, 'photo')} tried, each left out in turn)."
    )
