"""``qface group``."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...basics.errors import require
from ...basics.text import counted, listed
from ...console import say, track
from ...data.samples import Sample
from ...gallery import Gallery
from ...gallery.comparer import comparer_for
from ...gallery.grouping import Pile, sort_pile
from ...matching.thresholds import OperatingPoint
from .. import options
from ..advice import complain
from ..options import Arguments, Commands
from ..output import Row, print_rows

COLUMNS = ("path", "person", "box")


def register(commands: Commands) -> None:
    parser = options.command(commands, "group", run, "sort a pile of photos by person")
    add = parser.add_argument
    add("photos", nargs="+", help="photos, or folders of them")
    options.add_gallery(parser, "--gallery", "a .qface file, to name the people whom it knows")
    add("--sheet", type=Path, metavar="FILE", help="draw the groups in a .jpg or .png")
    add("--into", type=Path, metavar="DIR", help="copy the photos into a folder for each group")
    add("--link", action="store_true", help="with --into, make symbolic links instead of copies")
    purpose = "give no folder, or place on the sheet, to an unnamed group of fewer faces"
    add("--min-size", type=int, default=1, metavar="N", help=purpose)
    options.add_model(parser)
    options.add_detect(parser)
    options.add_threshold(parser, "the share of strangers that may be joined; less splits more")
    options.add_min_face(parser)
    options.add_format(parser)


def run(arguments: Arguments) -> int:
    from ..folders import write_folders
    from ..sheets import require_sheet, write_sheets

    if arguments.gallery is None and arguments.photos[0].endswith(".qface"):
        arguments.gallery = Path(arguments.photos.pop(0))  # where the other commands have it
    into = arguments.into
    require(into or not arguments.link, "--link needs --into")
    require(arguments.min_size > 0, "--min-size must be 1 or more")
    require(
        arguments.min_size == 1 or into or arguments.sheet, "--min-size needs --into or --sheet"
    )
    require(not into or into.is_dir() or not into.exists(), f"{into}: is not a folder")
    if arguments.sheet:
        require_sheet(arguments.sheet)
    samples = _samples(arguments)
    gallery: Gallery | None = arguments.gallery and options.load_gallery(arguments)
    comparer = comparer_for(
        arguments.model, gallery, arguments.detect, arguments.detector, arguments.min_face
    )
    asked = OperatingPoint(arguments.fpir, arguments.threshold)
    pile = sort_pile(samples, comparer, gallery, asked, track)
    for error in pile.refused:
        complain(error)
    print_rows(_rows(pile, arguments.format), arguments.format, COLUMNS)
    say(_summary(pile))
    large = [group for group in pile.groups if group.known or len(group) >= arguments.min_size]
    if small := len(pile.groups) - len(large):
        say(f"--min-size leaves out {counted(small, 'group')}.")
    if arguments.sheet and large:
        first, *more = write_sheets(large, arguments.sheet, track)
        say(f"The contact sheet is {first}" + (f" to {more[-1]}." if more else "."))
    if into:
        write_folders(large, into, arguments.link, track)
    return int(bool(pile.refused))


def _samples(arguments: Arguments) -> list[Sample]:
    """Each photo once, and no copy or sheet that an earlier run put within the pile."""
    from ..folders import earlier_copies
    from ..sheets import is_page

    require(arguments.photos, "give the photos to group, after the gallery")
    require(options.STANDARD_INPUT not in arguments.photos, "give files to group, not -")
    samples = {
        os.path.abspath(sample.name): sample
        for sample in options.photos_of(arguments.photos)
        if not (arguments.sheet and is_page(Path(sample.name), arguments.sheet))
    }
    copies = earlier_copies(map(Path, samples), arguments.into) if arguments.into else set()
    return [sample for path, sample in samples.items() if Path(path) not in copies]


def _rows(pile: Pile, style: str) -> Iterator[Row]:
    """A manifest's paths are read from beside it, so the CSV's are whole: it may go anywhere."""
    for group in pile.groups:
        for face in group:
            path = str(Path(face.path).absolute()) if style == "csv" else face.path
            yield {"path": path, "person": group.person, "box": face.box, "known": group.known}


def _summary(pile: Pile) -> str:
    faces = counted(sum(map(len, pile.groups)), "face")
    known = sum(group.known for group in pile.groups)
    text = f"Sorted {faces} into {counted(len(pile.groups), 'group')}"
    text += f", {known} of them named." if known else "."
    if pile.faceless:
        names = listed([sample.name for sample in pile.faceless])
        text += f" No face was found in {counted(len(pile.faceless), 'photo')}: {names}."
    return text
