import csv
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from qface_torch import training
from qface_torch.data.samples import Sample
from qface_torch.models import FldaFfnn, SFace
from qface_torch.research.evaluation import metrics
from qface_torch.research.evaluation.runs import Trial
from qface_torch.research.evaluation.scores import read_scores
from qface_torch.research.experiments import wong2013
from qface_torch.research.protocols import Protocol
from qface_torch.store.faces import face_keys
from qface_torch.training.settings import Episodes

ROOT = Path(__file__).parents[2]
HEADS = ["dataset=mpik", "dataset.people=10", "dataset.size=64", "protocol.probes=48"]


def figures(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def test_a_checkpoint_gives_exactly_what_training_printed(qface):
    options = [
        "seed=3",
        "protocol.strangers=25",
        "protocol.train_per_person=4",
        "model.network.epochs=2",
    ]
    trained = qface("train", "dataset=orl", "output_dir=a", *options)
    assert trained.code == 0
    assert qface("evaluate", "dataset=orl", "checkpoint=a/model.qface", "output_dir=b").code == 0
    assert Path("a/scores.csv").read_text() == Path("b/scores.csv").read_text()
    assert figures("b")["model"] == "flda_ffnn"
    assert figures("b")["paper"] == figures("a")["paper"]
    for text in (trained.out, Path("a/report.html").read_text()):
        for words in ("Bozorgtabar", "oriented gradients in place", "model=flda_ffnn_paper"):
            assert words in text
    assert (figures("a")["train_seconds"] > 0, figures("b")["train_seconds"]) == (True, None)
    outcomes = read_scores(Path("a/scores.csv"))
    assert all(metrics.mean_rate(outcomes, rate) == figures("a")[rate] for rate in metrics.RATES)
    assert "loss" in Path("a/logs/network/metrics.csv").read_text()
    assert "which holdout forbids" in qface("evaluate", "checkpoint=a/model.qface", "seed=4").err
    for change in ("preprocess=equalize", "model=gabor", "model.mirror=false"):
        assert "cannot be changed" in qface("evaluate", "checkpoint=a/model.qface", change).err
    assert qface("evaluate", "dataset=orl", "checkpoint=a/model.qface", *options).code == 0
    assert len(qface("list", "a/model.qface", "--format=json").json()) == 15
    assert b"JFIF" not in Path("a/model.qface").read_bytes()  # no thumbnail
    assert "must be retrained" in qface("remove", "a/model.qface", outcomes[0].best_match).err


def test_the_standin_is_labelled_and_a_seed_repeats_a_run(qface):
    runs = [
        qface("evaluate", *HEADS, f"seed={seed}", f"output_dir={n}")
        for n, seed in enumerate((1, 1, 2))
    ]
    scores = [Path(f"{n}/scores.csv").read_text() for n in range(3)]
    assert scores[0] == scores[1] != scores[2]
    assert [figures("0")[key] for key in ("dataset", "model", "protocol")] == [
        "mpik-standin",
        "quaternion_fuzzy",
        "degraded",
    ]
    assert "dataset.root=" in runs[0].err
    assert all(
        "mpik-standin" in Path("0", name).read_text() for name in ("report.html", "config.yaml")
    )


def test_a_sweep_keeps_every_run_and_compare_pairs_them(qface):
    assert (
        qface(
            "evaluate",
            "-m",
            "model=eigenfaces,fisherfaces",
            "preprocess=equalize",
            "repeats=2",
            "output_dir=s",
        ).code
        == 0
    )
    first, second = figures("s/0-eigenfaces"), figures("s/1-fisherfaces")
    assert first["rank1"] == pytest.approx(sum(first["per_repeat"]["rank1"]) / 2)
    done = qface("compare", "s", "--output=c", "--format=latex")
    change = re.escape(f"{100 * (second['rank1'] - first['rank1']):+.1f}")
    assert re.search(change + r" \(\d+ gained, \d+ lost, p ", done.out)
    assert (second["paper"], second["train_seconds"]) == (None, None)
    assert {p.suffix for p in Path("c").iterdir()} == {".csv", ".tex", ".pdf", ".png"}


def test_a_manifests_split_columns_and_names_reach_the_report_as_text(qface, folder_of):
    root = folder_of(list("abcde"))
    Image.new("L", (92, 112)).save(root / "a/2.png")
    rows = [
        f"{p}/{n}.png,<b>{p},{'test' if n == 2 or p == 'e' else 'train'},=${n}$,x"
        for p in "abcde"
        for n in range(3)
    ]
    (root / "m.csv").write_text("\n".join(["path,person,split,light,score", *rows]))
    assert (
        qface(
            "evaluate",
            "dataset=manifest",
            "dataset.file=people/m.csv",
            "threshold=99",
            "output_dir=r",
        ).code
        == 0
    )
    outcomes, page = read_scores(Path("r/scores.csv")), Path("r/report.html").read_text()
    assert [o.status for o in outcomes] == ["no_face"] + ["unknown"] * 6
    assert (figures("r")["rank1"], outcomes[0].extras) == (
        0.75,
        {"light": "'=$2$", "manifest_score": "x"},
    )
    assert ("Accuracy by light" in page, "&lt;b&gt;b" in page, "<b>" in page) == (True, True, False)
    assert set(re.findall(r'src="(.{5})', page)) == {"data:"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("dataset=folder dataset.root=nowhere", "nowhere: no such folder"),
        ("dataset=mpik dataset.root=nowhere", "nowhere: no such folder"),
        ("dataset=folder", "needs dataset.root"),
        ("model=best", "Could not find 'model/best'"),
        ("model.rank=3", "Could not override 'model.rank'"),
        ("model=qface model.shortlist=0", "shortlist must be a whole number above 0"),
        ("model=qface model.features._target_=no.Such", "cannot import no.Such"),
        ("protocol.strangers=40", "leaves nobody"),
        ("protocol.train_per_person=10", "set protocol.train_per_person below 10"),
        ("checkpoint=", "checkpoint= is empty"),
        ("dataset=folder dataset.root=", "dataset.root= is empty"),
        ("fpir=0.1 threshold=3", "not both"),
        ("dataset=mpik dataset.root=heads dataset.people=5", "is for the stand-in"),
        ("dataset=mpik dataset.pattern=x", "needs dataset.root"),
        ("experiment=wong2013 weights=a.qface", "takes no weights="),
        ("experiment=wong2013 calibrate=false threshold=0.6", "takes no calibrate=false"),
        ("experiment=wong2013 dataset=orl model=quaternion_fuzzy_paper", "is for model="),
        ("episodes.steps=2", "nothing to learn"),
        ("preprocess._target_=torch.nn.Flatten", "must keep the images' size"),
        ("model=qface ~model.features._target_", "features must be"),
        ("repeats=many", "repeats must be"),
        ("checkpoint=missing.qface", "missing.qface: no such file"),
        ("dataset.root=a,b", "Ambiguous value"),
    ],
)
def test_an_impossible_job_gets_one_line(arguments, cause, qface):
    done = qface("evaluate", *arguments.split())
    assert (done.code, done.err.count("\n"), cause in done.err) == (1, 1, True), done.err


def test_one_photo_a_person_gets_advice(qface, folder_of):
    folder_of(list("abc"), 1)
    assert "add a second photo" in qface("evaluate", "dataset=folder", "dataset.root=people").err


def test_a_run_says_what_it_measured_and_which_options_did_nothing(qface, monkeypatch):
    measure = Mock(wraps=metrics.repeat_rates)
    monkeypatch.setattr(metrics, "repeat_rates", measure)
    unused = ["protocol.probes=9", "episodes.people=4", "detector=cascades", "stages=[a.B]"]
    done = qface("evaluate", "model=eigenfaces", *unused, "output_dir=r")
    assert re.findall(r"warning: (?:the )?(\S+) ha. no effect", done.err) == [
        "protocol.probes",
        "stages",
        "episodes.people",
        "detector",
    ]
    # Once for the figure itself, and once for the middle of its interval.
    assert [call.args[1] for call in measure.call_args_list].count("dir") == 2
    page = Path("r/report.html").read_text()
    named = f"{100 * figures('r')['dir']:.2f}%"
    assert re.search(f"known faces named rightly +dir +{named}", done.out)
    assert "fpir" not in done.out  # with no strangers, it cannot be measured
    assert "qface evaluate model=eigenfaces protocol.probes=9" in page
    used = re.search(r"fpir=0.01 \(this run\)</td><td>2</td><td>([^<]*)", page)
    assert float(used[1]) == pytest.approx(100 * figures("r")["dir"], abs=0.05)
    assert {file.stem for file in Path("r").glob("*.pdf")} == {"cmc", "det", "roc", "scores"}
    assert os.name != "posix" or Path("r/report.html").stat().st_mode & 0o777 == 0o600


def test_the_wong_experiment_leaves_detection_on_under_holdout(orl):
    samples = [Sample(orl[p, n], str(p), f"{p}/{n}") for p in range(3) for n in range(2)]
    trials = wong2013._trials(Trial("folder", samples, Protocol("degraded"), detect="auto"))
    assert trials["holdout"].detect == "auto"


def test_a_model_that_needs_landmarks_finds_faces_under_degraded_too(weights, orl, scene):
    photos = [np.array(scene((orl[person, 0], 400, 30, 1.5))) for person in range(2)]
    samples = [Sample(photo, str(person), str(person)) for person, photo in enumerate(photos)]
    result = Trial("folder", samples, Protocol("degraded", probes=2), "auto").run("sface", SFace)
    assert (result.gallery.kind, result.metrics()["rank1"]) == ("photos", 1)


def test_two_processes_give_the_answers_of_one(tmp_path):
    options = [
        "dataset=mpik",
        "dataset.people=5",
        "dataset.size=64",
        "protocol.probes=99",
        "model=flda_ffnn",
        "model.network.epochs=2",
    ]
    for trainer in ("cpu", "ddp"):
        command = [
            sys.executable,
            ROOT / "train.py",
            *options,
            f"trainer={trainer}",
            f"output_dir={trainer}",
        ]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=120
        )
        assert done.stdout.count("Report:") == 1
    one, two = (read_scores(tmp_path / trainer / "scores.csv") for trainer in ("cpu", "ddp"))
    assert len(one) == 99
    assert [(o.path, o.answer, o.best_match) for o in one] == [
        (o.path, o.answer, o.best_match) for o in two
    ]
    assert [o.score for o in one] == pytest.approx([o.score for o in two], abs=1e-3)


def test_a_parallel_sweep_finds_a_stage_in_the_current_folder_and_scores_as_a_serial_one(qface):
    Path("my_root.py").write_text(
        "import torch\nclass Root(torch.nn.Module):\n    def forward(self, x): return x.sqrt()\n"
    )
    sweep = ["-m", "model=eigenfaces", "preprocess._target_=my_root.Root"]
    parallel = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "output_dir=p"]
    command = [sys.executable, ROOT / "evaluate.py", *sweep, "seed=0,1", *parallel]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.count("Report:")) == (0, 2), done.stderr
    assert qface("evaluate", *sweep, "seed=1", "output_dir=s").code == 0
    ours, serial = (read_scores(Path(f"{run}-eigenfaces/scores.csv")) for run in ("p/1", "s/0"))
    assert [(o.path, o.answer) for o in ours] == [(o.path, o.answer) for o in serial]
    # A worker has fewer threads, and so may add in another order.
    assert [o.score for o in ours] == pytest.approx([o.score for o in serial], abs=1e-3)


def test_gradient_descent_is_not_counted_as_enrolment(orl, monkeypatch):
    now = [0.0]

    def an_hour(*arguments, **options):
        now[0] += 3600
        return face_keys()

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setitem(vars(training), "NetworkTrainer", lambda *_: an_hour)
    monkeypatch.setitem(vars(training), "train_episodes", an_hour)
    samples = [Sample(orl[p, n], str(p), f"{p}/{n}") for p in range(3) for n in range(4)]
    times = Trial("orl", samples, episodes=Episodes(steps=1)).run("flda_ffnn", FldaFfnn).times
    assert now[0] >= 2 * 3600
    assert (times["train_seconds"], times["enroll_seconds"]) == (now, [0])


def test_the_wong_experiment_makes_every_table_and_figure(qface):
    assert (
        qface(
            "evaluate",
            "experiment=wong2013",
            "dataset.people=4",
            "dataset.size=64",
            "protocol.probes=16",
            "protocol.strangers=1",
            "output_dir=w",
        ).code
        == 0
    )
    headings = re.findall(r"<h2>([^:<]*)", Path("w/report.html").read_text())
    assert {
        "Table 1",
        "Table 2",
        "Filters",
        "Figures 6 and 7",
        "Figure 8",
        "Figure 9",
        "Figure 10",
    } <= set(headings)
    literal = read_scores(Path("w/runs/quaternion-fuzzy-as-in-the-paper-holdout/scores.csv"))
    assert literal[0].threshold == 0.6
    with Path("w/beside-the-paper.csv").open() as file:
        ours = next(csv.DictReader(file))
    assert ours["paper's accuracy, % (other data)"] == "92.06"
    assert float(ours["our accuracy, %"]) == pytest.approx(100 * figures("w")["accuracy"], abs=0.01)
    assert {f.stem for f in Path("w").glob("*.tex")} | {"scores"} == {
        f.stem for f in Path("w").glob("*.csv")
    }
    assert "holds an experiment" in qface("evaluate", "output_dir=w").err


def test_the_bozorgtabar_experiment_makes_every_table_and_figure(qface, folder_of):
    folder_of(list("abc"))
    done = qface(
        "evaluate",
        "experiment=bozorgtabar2012",
        "dataset=folder",
        "dataset.root=people",
        "repeats=1",
        "model.network.epochs=1",
        "output_dir=b",
    )
    assert (done.code, figures("b")["model"]) == (0, "flda_ffnn_paper")
    assert Path("b/images-per-person.csv").read_text().startswith("variant,1,2,")
    assert len(list(Path("b").glob("*.pdf"))) == 2
    compared = qface("compare", "b", "--format=csv")
    assert compared.out.count("\n") - 1 == len(list(Path("b/runs").iterdir())) == 15
    assert "warning" not in compared.err


def test_a_sweep_names_its_runs_by_what_varies_and_never_replaces_another(qface):
    sweep = ["evaluate", "-m", "model=eigenfaces", "preprocess=none,equalize", "output_dir=s"]
    assert qface(*sweep).code == 0
    assert "eigenfaces (preprocess=equalize)" in qface("compare", "s").out
    assert "earlier sweep" in qface(*sweep).err


def test_calibration_changes_no_rank_where_raw_scores_are_tiny(qface, folder_of):
    people = folder_of("abcdef", 4)
    job = ["evaluate", "model=quaternion_fuzzy_paper", "dataset=folder", f"dataset.root={people}"]
    job += ["dataset.detect=never", "model.fuzzy.psr_width=0.03"]
    qface(*job, "output_dir=a")
    qface(*job, "output_dir=b", "calibrate=false", "threshold=0.6")
    calibrated, raw = (read_scores(Path(run, "scores.csv")) for run in "ab")
    assert min(o.score for o in raw) < 1e-9
    assert [o.true_rank for o in calibrated] == [o.true_rank for o in raw]
