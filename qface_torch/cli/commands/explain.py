"""``qface explain``."""

from functools import partial
from pathlib import Path

from ...basics.errors import require
from ...basics.files import require_free
from ...basics.text import counted, printable
from .. import options
from ..options import Arguments, Commands

PAGE_SUFFIXES = (".html", ".htm")


def register(commands: Commands) -> None:
    parser = options.command(commands, "explain", run, "show each step of the answer for one face")
    options.add_gallery(parser)
    add = parser.add_argument
    add("photo", help="a photo, or - for standard input")
    add("--out", type=Path, default=Path("why.html"), metavar="FILE", help="the page (why.html)")
    add("--overwrite", action="store_true", help="let it replace an existing file")
    add("--face", type=int, metavar="N", help="of several, the Nth that identify lists, from 0")
    add("--rival", metavar="PERSON", help="compare the best match with them, not the runner-up")
    options.add_threshold(parser)
    options.add_min_face(parser)


def run(arguments: Arguments) -> int:
    out, photo = arguments.out, arguments.photo
    inputs = [arguments.gallery, photo, arguments.key_file, *arguments.stage]
    require(out.suffix.lower() in PAGE_SUFFIXES, f"{out}: the page's name must end in .html")
    require_free(out, inputs, arguments.overwrite)
    require(not Path(photo).is_dir(), f"{photo}: is a folder; give one photo")
    gallery = options.load_gallery(arguments)
    (sample,) = options.photos_of([photo])
    asked = ("face", "rival", "fpir", "threshold", "min_face")
    why = gallery.explain(sample, **{name: getattr(arguments, name) for name in asked})

    from ...research.explaining import answer, enrolled, layouts

    sizes = f"{counted(len(gallery.photos), 'photo')} of {counted(len(why.people), 'person')}"
    facts = {
        "Photo": sample.name,
        "Gallery": f"{arguments.gallery}, {sizes}",
        "Model": gallery.origin.get("model") or type(gallery.model).__name__,
    }
    layouts.write_page(why, partial(enrolled.picture_of, gallery), facts, out)
    if why.faces > 1:
        print(f"Of {why.faces} faces, this is number {why.face} (from 0); --face chooses another.")
    print(printable(answer.verdict(why)))
    print(printable(f"Explanation: {out}"))
    return 0
