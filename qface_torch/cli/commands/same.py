"""``qface same``."""

from pathlib import Path

from ...basics.errors import require
from ...gallery import Gallery, same
from .. import options
from ..options import Arguments, Commands
from ..output import print_rows
from .identify import NO, TROUBLE, YES

COLUMNS = ("a", "b", "same", "score", "threshold", "box_a", "box_b")


def register(commands: Commands) -> None:
    summary = "say whether two photos show one person: exit 0 if so, 1 if not, 2 for trouble"
    parser = options.command(commands, "same", run, summary, TROUBLE)
    parser.add_argument("a", help="a photo, or - for standard input")
    parser.add_argument("b", help="another")
    options.add_gallery(parser, "--like", "use the model, as trained, of this .qface file")
    options.add_model(parser)
    options.add_detect(parser)
    options.add_threshold(parser, "the share of pairs of strangers that may be taken for one")
    options.add_min_face(parser)
    options.add_format(parser)


def run(arguments: Arguments) -> int:
    for name in arguments.a, arguments.b:
        require(not Path(name).is_dir(), f"{name}: is a folder; `qface group` sorts many photos")
    a, b = options.photos_of([arguments.a, arguments.b])
    like = arguments.like and Gallery.load_source(arguments.like, **options.load_options(arguments))
    verdict = same(
        a,
        b,
        model=arguments.model,
        like=like,
        fpir=arguments.fpir,
        threshold=arguments.threshold,
        detect=arguments.detect,
        detector=arguments.detector,
        min_face=arguments.min_face,
    )
    answer = verdict.same if arguments.format == "json" else "yes" if verdict else "no"
    cells = (a.name, b.name, answer, verdict.score, verdict.threshold, *verdict.boxes)
    print_rows([dict(zip(COLUMNS, cells, strict=True))], arguments.format, COLUMNS)
    return YES if verdict else NO
