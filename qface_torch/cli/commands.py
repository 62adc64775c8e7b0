"""What each ``qface`` command does. Each returns its exit status."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator

from ..console import print_table, say, track
from ..data.folders import find_photos
from ..data.sources import samples_in, samples_of
from ..errors import QFaceError, require
from ..gallery import Gallery
from ..models import MODELS
from ..text import person_name, printable, write_csv
from .answers import Row, print_rows, rows_for

Arguments = argparse.Namespace
KINDS = {
    "photos": "This gallery holds photos: faces are found in each picture.",
    "crops": "This gallery holds ready-made crops: each picture is taken as one face.",
}


def enroll(arguments: Arguments) -> int:
    if arguments.person is None:
        samples = [sample for path in arguments.photos for sample in samples_in(path)]
    else:
        samples = samples_of(arguments.photos, person_name(arguments.person))
    model = MODELS[arguments.model or "qface"]()
    if arguments.like:
        model = Gallery.load(arguments.like, stages=arguments.stage).model
    new = Gallery(
        model, detect=arguments.detect, fpir=0.01 if arguments.fpir is None else arguments.fpir
    )
    with Gallery.editing(arguments.gallery, new, stages=arguments.stage) as gallery:
        if gallery is not new:
            _require_same_settings(gallery, new, arguments)
        gallery.progress, undecided = track, gallery is new or gallery.kind is None
        result = gallery.enroll_samples(samples, largest=arguments.largest, partly=True)
        for error in result.refused:
            say(f"error: {error}")
    if undecided and result.added and gallery.kind:
        say(KINDS[gallery.kind])
    if result.added or result.already:
        already = f" ({result.already} already there)" if result.already else ""
        print(f"Added {_count(len(result.added), 'photo')}{already}. {_summary(gallery)}")
    return int(bool(result.refused))


def identify(arguments: Arguments) -> int:
    gallery = Gallery.load(arguments.gallery, stages=arguments.stage)
    gallery.fit()
    claim = None if arguments.person is None else gallery.known(arguments.person)
    threshold = gallery.choose_threshold(arguments.fpir, arguments.threshold)
    require(arguments.top > 0, f"--top must be 1 or more, not {arguments.top}")
    paths = [photo for path in arguments.photos for photo in find_photos(path)]
    require(paths, f"{arguments.photos[0]}: holds no photos")
    if arguments.annotate:
        arguments.annotate.mkdir(parents=True, exist_ok=True)
    statuses: Counter[str] = Counter()

    def rows() -> Iterator[Row]:
        answers = gallery.identify_many(paths, top=arguments.top, threshold=threshold, claim=claim)
        for path, answer in track(zip(paths, answers, strict=True), "identifying", len(paths)):
            if isinstance(answer, QFaceError):
                say(f"error: {answer}")
            elif arguments.annotate:
                from .annotate import annotate

                annotate(path, answer, arguments.annotate)
            for row in rows_for(path, answer, threshold, arguments.top):
                statuses[row["status"]] += 1
                yield row
            statuses["unverified"] += isinstance(answer, list) and not any(m.person for m in answer)

    print_rows(rows(), arguments.format, arguments.top)
    return int(statuses["error"] > 0 or (claim is not None and statuses["unverified"] > 0))


def list_people(arguments: Arguments) -> int:
    gallery = Gallery.load(arguments.gallery, stages=arguments.stage)
    columns = ["person", "photo", "id"] if arguments.photos else ["person", "photos"]
    counts = Counter(photo.person for photo in gallery.photos)
    table = sorted([p[:3] for p in gallery.photos] if arguments.photos else counts.items())
    rows = [dict(zip(columns, row, strict=True)) for row in table]
    if arguments.format == "json":
        print(json.dumps(rows, indent=1))
    elif arguments.format == "csv":
        write_csv(sys.stdout, columns, rows)
    else:
        print_table(columns, table)
        say(f"{_summary(gallery)} {KINDS.get(gallery.kind or '', '')}")
    return 0


def remove(arguments: Arguments) -> int:
    require(arguments.gallery.is_file(), f"{arguments.gallery}: no such file")
    with Gallery.editing(arguments.gallery, stages=arguments.stage) as gallery:
        before = set(gallery.photos)
        count = gallery.remove(arguments.person, arguments.photo)
    which = f" ({printable((before - set(gallery.photos)).pop().name)})" if arguments.photo else ""
    print(f"Removed {_count(count, 'photo')}{which}. {_summary(gallery)}")
    return 0


def compare(arguments: Arguments) -> int:
    from ..evaluation.compare import compare_runs

    compare_runs(arguments.runs, arguments.format, arguments.output)
    return 0


def _require_same_settings(gallery: Gallery, asked: Gallery, arguments: Arguments) -> None:
    """Options that only a new gallery can take must not be dropped in silence."""
    for option, differs in {
        "--detect": asked.kind not in (None, gallery.kind),
        "--model": arguments.model and type(asked.model) is not type(gallery.model),
        "--fpir": arguments.fpir is not None and asked.threshold != gallery.threshold,
        "--like": arguments.like,
    }.items():
        require(
            not differs, f"{arguments.gallery}: {option} was settled when this gallery was made"
        )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun if number == 1 else {'person': 'people'}.get(noun, noun + 's')}"


def _summary(gallery: Gallery) -> str:
    people, photos = _count(len(gallery.people), "person"), _count(len(gallery.photos), "photo")
    return f"The gallery has {people} and {photos}."
