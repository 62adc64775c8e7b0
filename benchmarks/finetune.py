"""Does fine-tuning sface help on people it never saw? Train on half of Yale B, test on the rest."""

import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from qface_torch import Gallery
from qface_torch.data.manifests import read_manifest
from qface_torch.data.samples import Sample
from qface_torch.models import SFace
from qface_torch.recognition.choices import new_pipeline
from qface_torch.research.evaluation.summary import percent
from qface_torch.store.faces import NewFace
from qface_torch.training import Episodes, train_episodes
from qface_torch.training.hardware import Hardware
from qface_torch.training.photos import TrainingPhotos

from .common import markdown, parser

STRANGER_FOLDS = 4  # each of Yale B's people is a stranger once, to three quarters of the others
FPIR = 0.01


class Faces(NamedTuple):
    """A set's photos that show a face, cut out once for every model."""

    photos: TrainingPhotos
    enrolled: Tensor  # which of them the manifest enrols

    @classmethod
    def read(cls, samples: Sequence[Sample]) -> "Faces":
        photos = TrainingPhotos.read(new_pipeline(SFace(), detect="always"), samples)
        enrolled = {sample.name for sample in samples if sample.split == "train"}
        return cls(photos, torch.tensor([face.name in enrolled for face in photos.records]))


class Answers(NamedTuple):
    """What one gallery made of the probes, in raw scores."""

    own: Tensor  # each enrolled person's probe's best score, or −∞ if that was someone else's
    strangers: Tensor  # each stranger's best score
    threshold: float

    def errors(self, threshold: float) -> int:
        """The enrolled people's probes that do not get their name at ``threshold``."""
        return int((self.own <= threshold).sum())


def ask(model: SFace, faces: Faces, templates: Tensor, absent: Collection[str] = ()) -> Answers:
    """Enrol everyone but the ``absent``, and ask about the probes."""
    records = faces.photos.records
    rows = [r for r, face in enumerate(records) if faces.enrolled[r] and face.person not in absent]
    gallery = Gallery(model)
    gallery.enroll_templates([NewFace(records[row]) for row in rows], templates[torch.tensor(rows)])
    labels = {person: label for label, person in enumerate(gallery.people)}
    truth = torch.tensor([labels.get(face.person, -1) for face in records])[~faces.enrolled]
    scores, best = gallery.index.match(templates[~faces.enrolled]).max(1)
    own = scores.masked_fill(best != truth, -torch.inf)
    assert gallery.index.calibration
    threshold = gallery.index.calibration.raw_score(gallery.threshold)
    return Answers(own[truth >= 0], scores[truth < 0], threshold)


def figures(whole: Answers, folds: Sequence[Answers]) -> list[object]:
    """Errors at rank 1, at the default threshold, and where 1% of strangers would be named."""
    strangers = torch.cat([fold.strangers for fold in folds])
    named = sum(int((fold.strangers > fold.threshold).sum()) for fold in folds)
    limits = (-torch.inf, whole.threshold, float(strangers.quantile(1 - FPIR)))
    return [len(whole.own), *map(whole.errors, limits), percent(named / len(strangers), 1)]


def on_yale(model: SFace, faces: Faces) -> list[object]:
    templates = Gallery(model).pipeline.encode(faces.photos.crops)
    people = sorted({record.person for record in faces.photos.records})
    absences = (people[fold::STRANGER_FOLDS] for fold in range(STRANGER_FOLDS))
    folds = [ask(model, faces, templates, absent) for absent in absences]
    return figures(ask(model, faces, templates), folds)


def on_lfw(model: SFace, faces: Faces) -> list[object]:
    answers = ask(model, faces, Gallery(model).pipeline.encode(faces.photos.crops))
    return figures(answers, [answers])


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--steps", type=int)
    options.add_argument("--precision", default="32-true", help="Lightning's, as in bf16-mixed")
    arguments = options.parse_args()
    if arguments.faces is None:
        options.error("this benchmark needs --faces")
    yale = read_manifest(arguments.faces / "yaleb/lighting.csv")
    people = sorted({sample.person for sample in yale})
    halves = [Faces.read([s for s in yale if s.person in people[half::2]]) for half in (0, 1)]
    faceless = sum(len(half.photos.refused) for half in halves)
    print(f"No face is found in {faceless} of Yale B's {len(yale)} photos, which are left out.")
    models = {"published": SFace()}

    def rows() -> Iterator[list[object]]:
        for number, (training, test) in enumerate((halves, halves[::-1]), 1):
            tuned = f"tuned on half {number}"
            tested = f"Yale B, half {3 - number}"
            yield [tested, "published", *on_yale(models["published"], test), ""]
            models[tuned] = SFace()
            start = time.process_time()
            train_episodes(
                models[tuned],
                *training.photos.tensors(),
                settings=Episodes(arguments.steps),
                hardware=Hardware(options={"precision": arguments.precision}),
            )
            seconds = time.process_time() - start
            yield [tested, tuned, *on_yale(models[tuned], test), f"{seconds:.0f}"]
        lfw = Faces.read(read_manifest(arguments.faces / "lfw/one_each.csv"))
        for name, model in models.items():
            yield ["LFW, one each", name, *on_lfw(model, lfw), ""]

    errors = [f"errors {at}" for at in ("at rank 1", "at the default threshold", "at 1% fpir")]
    markdown(["set", "weights", "probes", *errors, "fpir", "CPU seconds to train"], rows())


if __name__ == "__main__":
    main()
