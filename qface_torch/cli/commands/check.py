"""``qface check``."""

import json
from collections import Counter

from ...basics.text import printable
from ...console import say, track
from ...gallery.checking import Report, check
from .. import options
from ..advice import REMEDIES
from ..options import Arguments, Commands
from ..output import count, print_rows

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
    for place, finding in enumerate(report.findings):
        if remedy := REMEDIES.get(finding.kind):
            advice = f"{finding.advice.removesuffix('.')} with `{remedy}`."
            report.findings[place] = finding._replace(advice=advice)
    if arguments.format == "json":
        _print_json(report)
    elif arguments.format == "csv":
        print_rows((finding._asdict() for finding in report.findings), "csv", COLUMNS)
        say(_verdict(report))
    else:
        _print_table(report, arguments.all)
    return 0


def _print_json(report: Report) -> None:
    findings = [finding._asdict() for finding in report.findings]
    print(json.dumps(vars(report) | {"findings": findings}, indent=1))


def _print_table(report: Report, whole: bool) -> None:
    counts: Counter[str] = Counter()
    rows = []
    for finding in report.findings:
        counts[finding.kind] += 1
        if whole or counts[finding.kind] <= LISTED:
            rows.append(finding._asdict())
    if rows:
        print_rows(rows, "table", TABLE)
    if len(rows) < len(report.findings):
        left = ", ".join(f"{n - LISTED} more {kind}" for kind, n in counts.items() if n > LISTED)
        print(f"Not listed: {left}. --all lists them.")
    print(printable(_verdict(report)))


def _verdict(report: Report) -> str:
    found = count(len(report.findings), "finding") if report.findings else "Nothing to mend"
    text = f"{found} in {count(report.photos, 'photo')} of {count(report.people, 'person')}. "
    if report.named is None:
        return text + "Nobody has two photos, so how many would be named is not known."
    return text + (
        f"About {report.named:.0%} of new photos like these would be named "
        f"({count(report.tried, 'photo')} tried, each left out in turn)."
    )
