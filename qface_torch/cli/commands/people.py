"""``qface list``, ``remove``, ``rename`` and ``merge``: who is in a gallery."""

from pathlib import Path

from ...basics.text import counted, printable
from ...console import say
from ...gallery import Gallery
from ...recognition.answers import people_rows
from .. import options
from ..options import Arguments, Commands
from ..output import KINDS, print_rows, summary

JOIN = "take people of the same name for one person"


def register(commands: Commands) -> None:
    parser = options.command(commands, "list", list_people, "show who is enrolled")
    options.add_gallery(parser)
    parser.add_argument("--photos", action="store_true", help="list every photo")
    options.add_format(parser)

    parser = options.command(commands, "remove", remove, "forget a person, or one of their photos")
    options.add_gallery(parser)
    parser.add_argument("person")
    parser.add_argument("--photo", help="only this photo: its file, its name or its id")

    parser = options.command(commands, "rename", rename, "give a person another name")
    options.add_gallery(parser)
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--join", action="store_true", help=JOIN)

    parser = options.command(commands, "merge", merge, "add everyone in another gallery")
    options.add_gallery(parser)
    parser.add_argument(
        "other", type=Path, help="a .qface file of the same model; it is not changed"
    )
    parser.add_argument("--join", action="store_true", help=JOIN)
    parser.add_argument("--other-key-file", type=Path, metavar="FILE", help="if its key differs")


def list_people(arguments: Arguments) -> int:
    gallery = options.load_gallery(arguments)
    columns = ["person", "photo", "id"] if arguments.photos else ["person", "photos"]
    print_rows(people_rows(gallery.records, arguments.photos), arguments.format, columns)
    if arguments.format == "table":
        model = type(gallery.pipeline.model).__name__
        say(f"{summary(gallery)} Its model is {model}. {KINDS.get(gallery.kind or '', '')}")
    return 0


def remove(arguments: Arguments) -> int:
    with Gallery.editing(arguments.gallery, **options.load_options(arguments)) as gallery:
        person = gallery.records.enrolled(arguments.person)
        before = set(gallery.records.faces_of(person))
        removed = gallery.remove(arguments.person, arguments.photo)
    gone = before.difference(gallery.records.faces_of(person))
    which = f" ({printable(gone.pop().name)})" if arguments.photo else ""
    print(f"Removed {counted(removed, 'photo')}{which}. {summary(gallery)}")
    return 0


def rename(arguments: Arguments) -> int:
    with Gallery.editing(arguments.gallery, **options.load_options(arguments)) as gallery:
        gallery.rename(arguments.old, arguments.new, join=arguments.join)
    print(printable(f"Renamed {arguments.old} to {arguments.new}. {summary(gallery)}"))
    return 0


def merge(arguments: Arguments) -> int:
    key = arguments.other_key_file or arguments.key_file
    other = Gallery.load_source(arguments.other, stages=arguments.stage, key=key)
    with Gallery.editing(arguments.gallery, **options.load_options(arguments)) as gallery:
        result = gallery.merge(other, join=arguments.join)
    already = f" ({result.already} already there)" if result.already else ""
    print(f"Added {counted(len(result.added), 'photo')}{already}. {summary(gallery)}")
    return 0
