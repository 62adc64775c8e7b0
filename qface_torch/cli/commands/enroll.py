"""``qface enroll``."""

from pathlib import Path

from ...basics.errors import require, warn
from ...basics.files import require_writable
from ...basics.text import counted, person_name
from ...console import say, track
from ...data.samples import Sample
from ...data.sources import samples_in
from ...detection import DETECTORS, kind_for
from ...gallery import Gallery
from ...matching.thresholds import OperatingPoint
from ...recognition.choices import choose_model
from ...recognition.subjects import training_rows
from ...store import specs, storage
from .. import options
from ..advice import complain
from ..options import Arguments, Commands
from ..output import KINDS, summary


def register(commands: Commands) -> None:
    parser = options.command(commands, "enroll", run, "create or extend a gallery")
    options.add_gallery(parser)
    add = parser.add_argument
    add("photos", nargs="+", help="a folder with a sub-folder a person, or a manifest")
    add("--person", help="take the arguments as photos, videos or folders of this person")
    add("--largest", action="store_true", help="of several faces, use the largest or most central")
    options.add_detect(parser)
    add("--fpir", type=float, help="the share of strangers that may get a name (default 0.01)")
    add("--like", type=Path, metavar="FILE", help="use the model, as trained, of this .qface file")
    options.add_model(parser)
    add("--no-thumbnails", action="store_true", help="from now on, keep no picture of a face")
    options.add_min_face(parser)


def run(arguments: Arguments) -> int:
    require(not (arguments.like and arguments.model), "give --like or --model, not both")
    samples = _samples(arguments)
    file = arguments.gallery
    with storage.writing(file):
        require_writable(file)  # now, rather than after all the work
        new = None if file.exists() else new_gallery(arguments)
        with Gallery.editing(file, new, **options.load_options(arguments)) as gallery:
            if new is None:
                require_same_settings(gallery, arguments)
            if arguments.no_thumbnails and gallery.keeps_thumbnails:
                gallery.keeps_thumbnails = False
                if gallery.records.face["thumbnail"].any():
                    warn("the faces that were enrolled earlier keep their thumbnails")
            undecided = new is not None or gallery.kind is None
            gallery.progress = track
            result = gallery.enroll_samples(
                samples, largest=arguments.largest, partly=True, min_face=arguments.min_face
            )
            for error in result.refused:
                complain(error)
    if undecided and result.added and gallery.pipeline.model.alignment == "head":
        say(KINDS[str(gallery.kind)])
    if result.added or result.already:
        already = f" ({result.already} already there)" if result.already else ""
        print(f"Added {counted(len(result.added), 'photo')}{already}. {summary(gallery)}")
    return int(bool(result.refused))


def _samples(arguments: Arguments) -> list[Sample]:
    if arguments.person is not None:
        return options.photos_of(arguments.photos, person_name(arguments.person))
    require("-" not in arguments.photos, "say whose photo standard input is with --person")
    return [sample for path in arguments.photos for sample in training_rows(samples_in(Path(path)))]


def new_gallery(arguments: Arguments) -> Gallery:
    settings = {
        "detect": arguments.detect,
        "min_face": arguments.min_face,
        "key": arguments.key_file,
        "thumbnails": not arguments.no_thumbnails,
    }
    if arguments.fpir is not None:
        settings["fpir"] = arguments.fpir
    if not arguments.like:
        require(
            arguments.model not in ("embedding", "flda_ffnn"),
            f"--model {arguments.model} is set up by `qface train`; then enrol with --like",
        )
        return Gallery(arguments.model, detector=arguments.detector, **settings)
    like = Gallery.load_source(arguments.like, **options.load_options(arguments))
    pipeline = like.pipeline
    detector = arguments.detector or pipeline.detector
    gallery = Gallery(pipeline.model, detector=detector, aligner=pipeline.aligner, **settings)
    gallery.trained_on = like.trained_on
    return gallery


def require_same_settings(gallery: Gallery, arguments: Arguments) -> None:
    """Options that only a new gallery can take must not be dropped in silence."""
    pipeline, model, fpir = gallery.pipeline, arguments.model, arguments.fpir
    for option, differs in {
        "--detect": kind_for(arguments.detect) not in (None, gallery.kind),
        "--model": model and specs.identity(choose_model(model)) != specs.identity(pipeline.model),
        "--detector": arguments.detector
        and type(pipeline.detector) is not DETECTORS[arguments.detector],
        "--fpir": fpir is not None and OperatingPoint(fpir).score() != gallery.threshold,
        "--like": arguments.like,
    }.items():
        require(
            not differs, f"{arguments.gallery}: {option} was settled when this gallery was made"
        )
