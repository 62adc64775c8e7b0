import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback, Trainer

from qface_torch import Gallery, QFaceError, QFaceWarning, models, nn
from qface_torch.data.images import frame
from qface_torch.recognition import Pipeline
from qface_torch.training import EpisodeData, Episodes, EpisodeTraining, train_episodes
from qface_torch.training.episodes import drift
from qface_torch.training.groups import parameter_groups
from qface_torch.training.hardware import Hardware

ROOT = Path(__file__).parents[2]
PEOPLE = ["dataset=folder", "dataset.root=people", "output_dir=run"]
TINY = ["model=embedding", "model.height=32", "model.width=32", "episodes.learning_rate=0.01"]
TINY += ["model.features._target_=torch.nn.Conv2d", "+model.features.in_channels=3"]
TINY += ["+model.features.out_channels=2", "+model.features.kernel_size=5"]


def tiny():
    torch.manual_seed(0)
    return models.Embedding(32, 32, features=torch.nn.Conv2d(3, 2, 5))


def crops(orl, model, people=6):
    faces = orl[:people, :4].reshape(-1, 112, 92)
    images = torch.stack([frame(np.dstack([face] * 3), model.size) for face in faces])
    return images, torch.arange(len(images)) // 4


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    """Drawing it would take longer than these runs' training."""
    monkeypatch.setattr("qface_torch.research.evaluation.report.write_report", lambda *_: None)


@pytest.fixture
def short_epochs(monkeypatch):
    for module in ("data", "episodes"):
        monkeypatch.setattr(f"qface_torch.training.{module}.EPOCH", 2)


def flat(model):
    return torch.cat([p.detach().flatten() for p in model.parameters()])


def logged(file, name):
    with open(file, newline="") as stream:
        return [float(row[name]) for row in csv.DictReader(stream) if row.get(name)]


def test_validation_people_are_never_trained_on():
    labels = torch.arange(60) // 3
    images = labels.to(torch.uint8).view(-1, 1, 1, 1).expand(-1, 3, 32, 32)
    data = EpisodeData(images, labels, model=tiny())
    validated = {int(v) for e in data.val_dataloader() for v in (e.images * 255).round().unique()}
    trained = {int(labels[rows[0]]) for rows in data.training_people}
    assert (len(validated), len(trained), validated | trained) == (4, 16, set(range(20)))


def test_three_people_train_without_validation(orl, tmp_path):
    model = tiny()
    with pytest.warns(QFaceWarning, match="last weights are kept"):
        train_episodes(model, *crops(orl, model, 3), settings=Episodes(steps=2), logs=tmp_path)
    assert not flat(model).equal(flat(tiny()))
    assert not logged(tmp_path / "metrics.csv", "val_loss")


class Spoil(Callback):
    """From this step on, every face gets one vector."""

    def __init__(self, step):
        self.step = step

    def on_train_batch_end(self, trainer, module, *_):
        if trainer.global_step >= self.step:
            module.model.features.weight.data.zero_()


@pytest.mark.parametrize("step", [1, 3])
def test_the_best_weights_are_kept_even_if_they_are_the_first(
    step, orl, tmp_path, short_epochs, recwarn
):
    model, expected = tiny(), tiny()
    faces = crops(orl, model, 10)
    hardware = Hardware(options={"callbacks": Spoil(step)})
    train_episodes(model, *faces, settings=Episodes(steps=5), hardware=hardware, logs=tmp_path)
    losses = logged(tmp_path / "metrics.csv", "val_loss")
    assert len(losses) == 4  # at the start, after two epochs, and in the middle of the third
    assert losses[-1] == pytest.approx(np.log(2), abs=1e-4)  # a guess between two people
    assert np.argmin(losses) == step // 2
    assert any("began with" in str(warning.message) for warning in recwarn) == (step == 1)
    if step == 3:
        train_episodes(expected, *faces, settings=Episodes(steps=2))
    assert flat(model).equal(flat(expected))


@pytest.mark.parametrize("first", [2, 3])
def test_a_resumed_run_ends_where_an_unbroken_one_does(first, orl, tmp_path, short_epochs):

    def train(name, **settings):
        model = tiny()
        train_episodes(
            model, *crops(orl, model), settings=Episodes(**settings), logs=tmp_path / name
        )
        last = torch.load(tmp_path / name / "last.ckpt", weights_only=True)
        return torch.cat([flat(model), last["state_dict"]["model.features.weight"].flatten()])

    half, whole = train("half", steps=first), train("whole", steps=6)
    resumed = train("rest", steps=6, resume=str(tmp_path / "half/last.ckpt"))
    assert torch.allclose(resumed, whole, atol=1e-6)
    assert not torch.allclose(half, whole, atol=1e-5)


def test_a_failed_run_leaves_the_model_as_it_was(orl):
    class Fail(Callback):
        def on_train_batch_end(self, trainer, module, *_):
            module.model.features.weight.data[0] = torch.nan

    model = tiny()
    images, labels = crops(orl, model)
    scores = model.fit(model.encode(images / 255), labels)(images / 255).detach()
    model.templates = model.templates.detach()
    with pytest.raises(QFaceError, match="diverged"):
        train_episodes(model, images, labels, hardware=Hardware(options={"callbacks": Fail()}))
    assert flat(model).equal(flat(tiny()))
    assert model(images / 255).equal(scores)


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.QFace(appearance=nn.QuaternionFrontEnd(2, 2)),
        lambda: models.QuaternionFuzzy(preprocess=torch.nn.Conv2d(3, 3, 3, padding=1)),
        lambda: models.FldaFfnn(preprocess=torch.nn.Conv2d(3, 3, 3, padding=1), network=None),
    ],
)
def test_mixed_precision_trains_through_the_solves(make, orl):
    model, seen = make(), set()
    last = [m for m in model.modules() if isinstance(m, torch.nn.Conv2d)][-1]
    last.register_forward_hook(lambda _, __, maps: seen.add(maps.dtype))
    before = [p.clone() for p in model.parameters()]
    settings = Episodes(steps=2, sharpness=3.0, validation=0)
    hardware = Hardware(options={"precision": "bf16-mixed"})
    train_episodes(model, *crops(orl, model, 3), settings=settings, hardware=hardware)
    assert seen == {torch.bfloat16}
    for old, new in zip(before, model.parameters(), strict=True):
        assert new.dtype == torch.float32 and new.isfinite().all() and not new.equal(old)


def test_groups_are_declared_whatever_a_parameter_is_called_or_its_size():
    own = torch.nn.Conv2d(3, 2, 1)
    model = models.QFace(preprocess=torch.nn.Conv2d(3, 3, 1), features=own)
    own.parameter_group = "pretrained"
    shapes = {k: [tuple(p.shape) for p in v] for k, v in parameter_groups(model).items()}
    assert shapes == {
        "weights": [(3, 3, 1, 1), (3,)],
        "pretrained": [(2, 3, 1, 1), (2,)],
        "gains": [(3,)],
    }
    untrained = (models.QFace(), models.QuaternionFuzzy(), models.FldaFfnn())
    assert [Episodes().steps_for(m) for m in (model, *untrained)] == [200, 0, 0, 0]
    rates = EpisodeTraining(model, Episodes(learning_rate=1.0)).configure_optimizers().param_groups
    assert [(len(g["params"]), g["lr"]) for g in rates] == [(2, 1), (2, 5), (2, 0.1)]


def test_drift_is_measured_from_each_persons_mean():
    anchors = torch.tensor([[1.0, 0], [0, 1], [0, 1]])
    templates = torch.tensor([[1.0, 1], [1, -1], [0, -2]])  # at cosines 1, 0 and −1
    assert drift(templates, anchors, torch.tensor([0, 0, 1])) == pytest.approx((0 + 1 + 4) / 3)


def test_sface_is_tuned_only_when_asked_and_serves_through_like(
    weights, qface, folder_of, orl, monkeypatch
):
    # One step may happen not to help, and would then be taken back.
    monkeypatch.setattr(
        "qface_torch.training.episodes.EpisodeTraining._restore_best", lambda _: None
    )
    assert (Episodes().steps_for(models.SFace()), Episodes(data="a").steps_for(models.SFace())) == (
        0,
        50,
    )
    folder_of(list("abcd"), photos=2)
    folder_of(list("wxyz"), photos=2, root="others", first=10)
    tuning = ["episodes.data=others", "episodes.steps=1"]
    assert qface("train", "model=sface", "dataset.detect=always", *PEOPLE, *tuning).code == 0
    assert qface("enroll", "team.qface", "people", "--like", "run/model.qface").code == 0
    gallery = Gallery.load("team.qface")
    tuned, published = gallery.model.features, nn.SFaceNetwork()
    assert not flat(tuned.layers[0]).equal(flat(published.layers[0]))
    assert flat(tuned.layers[9:]).equal(flat(published.layers[9:]))
    assert 0 <= gallery.model.stranger_shift < 0.05
    assert gallery.identify(orl[2, 8])[0].best_match == "c"


def test_a_tuned_sface_keeps_its_prior_only_as_far_as_strangers_were_measured(weights, orl):
    model = models.SFace()
    model.features.vector_norm.bias.data += 1000  # every face now has nearly one vector
    faces = crops(orl, model, 4)
    labels = torch.arange(4)
    assert model.fit(torch.eye(4, 128), labels).prior() is None
    model.after_training(EpisodeData(*faces, model=model).val_dataloader())
    floor = models.SFace().fit(torch.eye(4, 128), labels).prior().floor
    assert model.prior().floor == pytest.approx(floor + model.stranger_shift)
    assert model.stranger_shift > 0.4


def test_the_guides_own_trainer_ends_in_a_gallery(folder_of, tmp_path, monkeypatch, orl):
    guide = (ROOT / "docs/training.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1]
    folder_of(list("abcde"), root="others", first=10)
    folder_of(list("wxyz"))
    monkeypatch.chdir(tmp_path)
    exec(example.replace("max_steps=200", "max_steps=2"), scope := {})
    assert set(scope["trainer"].callback_metrics) == {"loss", "rank1", "val_loss", "val_rank1"}
    gallery = Gallery.load("team.qface")
    assert gallery.identify(orl[1, 8])[0].best_match == "x"
    assert flat(gallery.model).equal(flat(scope["module"].model))
    assert len(set(gallery.trained_on[:, 0])) == 15


def test_a_users_checkpoint_holds_no_face_and_the_ffnn_comes_back(orl, tmp_path):
    model = models.FldaFfnn(features=torch.nn.Conv2d(1, 2, 8, stride=8))
    module = EpisodeTraining(model)
    trainer = Trainer(accelerator="cpu", max_steps=1, logger=False, default_root_dir=tmp_path)
    trainer.fit(module, EpisodeData(*crops(orl, model), model=model))
    saved = torch.load(next(tmp_path.rglob("*.ckpt")), weights_only=True)
    held = {name for name, value in saved["state_dict"].items() if value.numel()}
    assert held == {"log_sharpness", "model.features.weight", "model.features.bias"}
    assert isinstance(module.trained_model().network, nn.FFNN)


def test_a_run_takes_a_logger_and_callbacks_and_reads_each_photo_once(
    qface, folder_of, monkeypatch, short_epochs
):
    pytest.importorskip("tensorboard")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder_of(list("abcde"), photos=4)
    cut, subject = [], Pipeline.subject
    monkeypatch.setattr(
        Pipeline, "subject", lambda self, s, *a: cut.append(s.name) or subject(self, s, *a)
    )
    stop = "+trainer.callbacks.stop={_target_:lightning.pytorch.callbacks.EarlyStopping,"
    stop += "monitor:val_loss,min_delta:100,patience:1}"
    save = "+trainer.callbacks.save._target_=lightning.pytorch.callbacks.ModelCheckpoint"
    done = qface("train", *PEOPLE, *TINY, "logger=tensorboard", stop, save)
    assert done.code == 0, done.err
    losses = logged("run/logs/episodes/metrics.csv", "loss")
    assert len(losses) == 4
    events = EventAccumulator("run/logs/tensorboard/version_0").Reload()
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(losses)
    assert len(events.Scalars("val_rank1")) == 3
    assert len(cut) == len(set(cut)) == 20
    if os.name == "posix":
        assert [file.stat().st_mode & 0o777 for file in Path("run").rglob("*.ckpt")] == [0o600] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["+trainer.precison=32"], "no option called precison; did you mean precision?"),
        (["+trainer.precision=7"], "Precision 7 is invalid"),
        (["+trainer.precision=bf16-true"], "use bf16-mixed"),
        (["+trainer.callbacks=[3]"], "3 is not a callback"),
        (["+trainer.callbacks.a._target_=no.Such"], "no.Such"),
        (["+trainer.max_steps=2", "episodes.steps=3"], "not both"),
        (["+logger.name=a"], "logger=csv has no settings"),
        (["logger=tensorboard"], "tensorboard"),
        (
            ["+trainer.callbacks={_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:a}"],
            "watches a, but this training logs only loss",
        ),
    ],
)
def test_a_bad_option_or_a_missing_package_gets_one_line(
    options, message, qface, folder_of, monkeypatch
):
    for name in ("_TENSORBOARD_AVAILABLE", "_TENSORBOARDX_AVAILABLE"):
        monkeypatch.setattr(f"lightning.fabric.loggers.tensorboard.{name}", False)
    folder_of(list("abcd"), photos=4)
    done = qface("train", *PEOPLE, *TINY, *options)
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert message in done.err


def test_a_run_that_trains_nothing_names_the_trainers_options(qface, folder_of):
    folder_of(list("abcd"))
    done = qface("evaluate", *PEOPLE, "model=colour_pca", "+trainer.precision=bf16-mixed")
    assert (done.code, "trainer.precision has no effect" in done.err) == (0, True)


@pytest.mark.parametrize(
    "others", [{}, {"PROCID": 2, "LOCALID": 2, "NODEID": 0, "NTASKS_PER_NODE": 4, "NNODES": 1}]
)
def test_one_process_trains_both_ways_under_slurm(others, qface, folder_of, monkeypatch):
    for name, value in {"NTASKS": 4, **others}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    # Lightning reads the rank when it is imported.
    monkeypatch.setattr("lightning.pytorch.utilities.rank_zero_only.rank", others.get("PROCID", 0))
    folder_of(list("abcd"), photos=4)
    stage = [option.replace("in_channels=3", "in_channels=1") for option in TINY[1:]]
    model = ["model=flda_ffnn", "model.network.epochs=1", "model.check=null", *stage]
    done = qface("train", *PEOPLE, *model, "episodes.steps=2", "calibrate=false", "threshold=0")
    assert done.code == 0, done.err
    assert len(logged("run/logs/episodes/metrics.csv", "loss")) == 2
    assert len(logged("run/logs/network/metrics.csv", "loss")) == 20


def test_the_settings_come_without_lightning():
    code = (
        "from qface_torch.training import Episodes; import sys; print('lightning' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "False\n"
