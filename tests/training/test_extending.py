import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.models import get_model

from qface_torch import Gallery, QFaceError, models, nn
from qface_torch.data.images import frame
from qface_torch.training.episodes import train_episodes
from qface_torch.training.settings import Episodes

GUIDE = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")


def crops(orl, model, people=6):
    faces = [
        frame(np.dstack([face] * 3), model.size) for face in orl[:people, :4].reshape(-1, 112, 92)
    ]
    return torch.stack(faces), torch.arange(len(faces)) // 4


def test_the_guides_stage_trains_saves_and_loads_only_when_supplied(
    qface, folder_of, monkeypatch, orl
):
    stage, use = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)[:2]
    Path("my_stage.py").write_text(stage)
    monkeypatch.delitem(sys.modules, "my_stage", raising=False)
    folder_of(list("abcde"), photos=6)
    train, test = (
        line.split()[1:] for line in re.search(r"```sh\n(.*?)```", GUIDE, re.DOTALL)[1].splitlines()
    )
    assert (
        qface(
            *train,
            "dataset=folder",
            "dataset.root=people",
            "episodes.steps=3",
            "episodes.validation=0",
        ).code
        == 0
    )
    assert qface(*test, "output_dir=again").code == 0
    assert Path("again/scores.csv").read_text() == Path("runs/mine/scores.csv").read_text()
    assert (
        "needs the class my_stage.SmallConv"
        in qface("identify", "runs/mine/model.qface", "people").err
    )
    exec(use, scope := {})
    torch.manual_seed(0)
    untrained = type(scope["gallery"].model.features)(channels=12)
    assert not torch.equal(
        *(next(m.parameters()) for m in (untrained, scope["gallery"].model.features))
    )
    assert scope["gallery"].identify(orl[1, 8])[0].best_match == "b"


@pytest.mark.parametrize(
    "make",
    [
        lambda: models.QFace(appearance=nn.QuaternionFrontEnd(2, 2)),
        lambda: models.QuaternionFuzzy(preprocess=torch.nn.Conv2d(3, 3, 3, padding=1)),
        lambda: models.FldaFfnn(features=torch.nn.Conv2d(1, 2, 8, stride=8), network=None),
    ],
)
def test_episodes_move_every_weight_and_leave_nobody_enrolled(make, orl):
    model = make()
    before = {name: p.clone() for name, p in model.named_parameters()}
    train_episodes(
        model, *crops(orl, model), settings=Episodes(steps=3, sharpness=3.0, validation=0)
    )
    assert all(
        p.isfinite().all() and not p.equal(before[name]) for name, p in model.named_parameters()
    )
    assert not len(model.templates)


def test_training_data_may_not_hold_a_probe(qface, folder_of):
    folder_of(list("abc"))
    done = qface("train", "dataset=folder", "dataset.root=people", "episodes.data=people")
    assert (done.code, "the model's training photos" in done.err) == (1, True)


def test_any_callable_gets_a_gallery_with_a_threshold(orl, gallery_of, tmp_path):
    adapter = nn.CallableEmbedding(lambda pixels: pixels[::8, ::8, 0].ravel() - pixels.mean())
    gallery_of(range(20), model=models.Embedding(112, 92, features=adapter)).save(
        tmp_path / "a.qface"
    )
    with pytest.raises(QFaceError, match="needs the class"):
        Gallery.load(tmp_path / "a.qface")
    gallery = Gallery.load(tmp_path / "a.qface", stages=[adapter])
    assert [gallery.identify(orl[p, 4])[0].person for p in (5, 30)] == ["p05", None]


def test_a_torchvision_backbone_from_a_file_gives_its_pooled_features(tmp_path):
    network = get_model("shufflenet_v2_x0_5").eval()
    torch.save(network.state_dict(), tmp_path / "w.pt")
    backbone, images = (
        nn.Backbone("torchvision:shufflenet_v2_x0_5", str(tmp_path / "w.pt")),
        torch.rand(2, 3, 64, 64),
    )
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    assert torch.allclose(
        network.fc(backbone.train()(images)), network((images - mean) / std), atol=1e-6
    )
    assert not backbone.state_dict()


def test_trained_weights_are_never_tested_on_their_training_photos(qface, folder_of):
    folder_of(list("abcd"), photos=4)
    data = ["dataset=folder", "dataset.root=people"]
    assert qface("train", *data, "episodes.steps=1", "output_dir=t").code == 0
    assert qface("evaluate", *data, "weights=t/model.qface").code == 0
    for leak in (
        ["weights=t/model.qface", "seed=1"],
        ["episodes.resume=t/logs/episodes/last.ckpt", "episodes.steps=2", "seed=1"],
        ["episodes.data=people", "protocol=degraded", "protocol.strangers=1"],
    ):
        assert "training photos" in qface("evaluate", *data, *leak).err
