import hydra
import numpy as np
import pytest
import torch
from torch import nn

from qface_torch import Gallery
from qface_torch.models import FldaFfnn, QuaternionFuzzy
from qface_torch.research import config, papers
from qface_torch.research.evaluation.summary import paper_facts


def gallery(*overrides):
    config.register()
    with hydra.initialize_config_dir(str(config.CONF), version_base="1.3"):
        values = config.plain(hydra.compose("evaluate", list(overrides)))
    return Gallery(config.make_model(values["model"], values["preprocess"]))


def departures(gallery):
    """All but the last, which is the threshold."""
    return papers.attribution(gallery)["departures"][:-1]


@pytest.mark.parametrize("name", ["quaternion_fuzzy", "flda_ffnn"])
def test_only_the_literal_preset_is_called_literal(name):
    ours, literal = (
        paper_facts({"paper": papers.attribution(gallery(f"model={preset}"))})
        for preset in (name, f"{name}_paper")
    )
    assert ours["Paper"] == literal["Paper"]
    assert ours["Literal preset"].startswith(f"model={name}_paper")
    assert literal["Literal preset"].startswith("this model is the literal one")
    assert literal["Departures"].startswith("only a calibrated threshold")


def test_the_papers_own_threshold_is_no_departure():
    literal = Gallery(papers.literal_model(papers.WONG), calibrate=False)
    literal.threshold = 0.6
    assert paper_facts({"paper": papers.attribution(literal)})["Departures"] == "none"
    literal.threshold = 0.5
    assert papers.attribution(literal)["departures"] == [
        "a threshold of 0.5 in place of the paper's 0.6"
    ]


@pytest.mark.parametrize("name", ["fisherfaces", "eigenfaces", "qface"])
def test_other_models_claim_neither_paper(name):
    assert papers.attribution(gallery(f"model={name}")) is None


def test_departures_follow_the_options():
    changes = ["model.network=null", "model.truncation=null", "model.homomorphic.floor=0.5"]
    assert departures(gallery("model=flda_ffnn_paper", "preprocess=equalize", *changes)) == [
        "Equalize before the paper's stages",
        "no histogram truncation",
        "nearest neighbour in place of the network",
        "model.homomorphic.floor=0.5",
    ]
    changes = ["model.correlator.filter=mace", "model.correlator.scales=[0.9]"]
    assert departures(gallery("model=quaternion_fuzzy_paper", *changes)) == [
        "MACE filters in place of UOTSDF",
        "model.correlator.scales=[0.9]",
    ]


def test_departures_name_a_users_classes_and_what_was_learned():
    class Mine(FldaFfnn):
        pass

    own = Gallery(Mine(homomorphic=nn.Conv2d(1, 1, 1)))
    assert departures(own)[0] == "the subclass Mine"
    assert "learnable Conv2d in place of the homomorphic filter" in departures(own)
    own.trained_on = np.ones((1, own.trained_on.shape[1]), own.trained_on.dtype)
    assert "learned Conv2d in place of the homomorphic filter" in departures(own)
    assert departures(own)[-1] == "trained end to end"
    tuned = QuaternionFuzzy()
    with torch.no_grad():
        tuned.fuzzy.log_widths += 0.1
    assert departures(Gallery(tuned))[-1].startswith("learned membership widths (")
    assert "PSR width 3" not in departures(Gallery(tuned))
