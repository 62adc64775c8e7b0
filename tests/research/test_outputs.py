import csv
import json
import os
import sys
from dataclasses import replace

import numpy as np
import pytest

from qface_torch.research.evaluation import metrics, plots
from qface_torch.research.evaluation.compare import compare_runs
from qface_torch.research.evaluation.curves import curves, histograms
from qface_torch.research.evaluation.people import known_rows, stranger_rows
from qface_torch.research.evaluation.report import training_curves
from qface_torch.research.evaluation.scores import Outcome, write_scores
from qface_torch.research.evaluation.tables import Estimate, latex, print_in_parts, save_table


def answered(person, best, score, own=None):
    """A probe of ``person``, who is a stranger unless they have their ``own`` score."""
    return Outcome(
        repeat=0,
        path=f"{person}/{score}",
        person=person,
        view="",
        enrolled=own is not None,
        status="match" if score > 2 else "unknown",
        threshold=2,
        answer=best if score > 2 else None,
        best_match=best,
        score=score,
        true_rank=None if own is None else 1 + (best != person),
        true_score=own,
        best_other_score=0 if best == person else score,
    )


OUTCOMES = [
    answered("ann", "ann", 5, 5),
    answered("ann", "ann", 4, 4),
    answered("bob", "bob", 1, 1),
    answered("bob", "ann", 3, 2.5),
    answered("eve", "bob", 0.5),
    answered("zed", "ann", 2.2),
]


def finished(folder, outcomes, **labels):
    folder.mkdir(parents=True)
    write_scores(folder / "scores.csv", outcomes)
    figures = {"dataset": "d", "model": "m", "protocol": "holdout", "probes": len(outcomes)}
    figures |= {rate: metrics.mean_rate(outcomes, rate) for rate in metrics.RATES}
    figures |= {"enroll_seconds": None, "probe_ms": 1.0}
    (folder / "metrics.json").write_text(json.dumps(figures | labels))


def test_each_persons_row_counts_their_probes_with_the_worst_first():
    assert known_rows(OUTCOMES) == [
        ["bob", 2, 1, 0, "0.0", 1, 0, "ann ×1"],
        ["ann", 2, 2, 2, "100.0", 0, 2, ""],
    ]
    assert stranger_rows(OUTCOMES) == [["zed", 1, 1, "ann ×1"], ["eve", 1, 0, ""]]


def test_overlaid_curves_have_a_line_a_run_and_no_legend_over_them():
    known = OUTCOMES[:4]
    drawn = curves({"_first $x$": OUTCOMES, "a long name " * 9: known, "third": OUTCOMES})
    assert {name: len(f.legends[0].texts) for name, f in drawn.items()} == {
        "cmc": 3,
        "dir": 2,
        "det": 3,
        "roc": 3,
    }
    assert drawn["cmc"].axes[0].lines[0].get_ydata().tolist() == [75, 100]
    assert list(curves({"": known})) == ["cmc", "det", "roc"]
    for figure in (drawn["det"], histograms(OUTCOMES)):
        figure.draw_without_rendering()
        legend = figure.legends[0].get_window_extent()
        assert not legend.overlaps(figure.axes[0].get_tightbbox())
        assert figure.bbox.x0 <= legend.x0 < legend.x1 <= figure.bbox.x1


def test_compare_reads_a_sweep_of_experiments_and_pairs_runs_with_like_probes(tmp_path, capsys):
    worse = [replace(OUTCOMES[0], status="unknown", answer=None), *OUTCOMES[1:]]
    runs = {"z": OUTCOMES, "y": OUTCOMES[:4], "x": worse, "w": worse[:4], "stale": worse}
    finished(tmp_path / "sweep/0-m", OUTCOMES, runs=list("zyxw"))
    for name, outcomes in runs.items():
        finished(tmp_path / "sweep/0-m/runs" / name, outcomes, model=name, variant="")
    (tmp_path / "sweep/1-m").mkdir()
    with pytest.warns(UserWarning, match="1-m: left out, since it did not finish"):
        compare_runs([tmp_path / "sweep"], "csv", tmp_path / "out")
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [row["run"] + row["against"] for row in rows] == ["z", "y", "xz", "wy"]
    assert [float(row["accuracy_difference"]) for row in rows[2:]] == pytest.approx(
        [-1 / 6, -1 / 4]
    )
    assert [rows[2][f"accuracy_{part}"] for part in ("gained", "lost", "p")] == ["0", "1", "1.0"]
    assert rows[0]["train_seconds"] == ""  # which these runs, like older ones, do not record
    assert float(rows[1]["eer"]) == 0.25  # between 2.5 and 1, one of four is wrong on each side
    for name in ("cmc", "dir", "det"):
        pdf = (tmp_path / "out" / f"{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf


def test_compare_refuses_scores_that_were_cut_short(tmp_path):
    finished(tmp_path / "run", OUTCOMES, probes=7)
    with pytest.raises(ValueError, match=r"scores\.csv is damaged"):
        compare_runs([tmp_path / "run"], "csv", tmp_path / "out")


def test_a_table_is_numbers_in_csv_and_text_in_latex(tmp_path):
    save_table(tmp_path, "t", ["method", "rate"], [["a_b", Estimate(0.5, (0.25, 0.75))]])
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["method", "rate", "rate, low", "rate, high"],
        ["a_b", "50.00", "25.00", "75.00"],
    ]
    assert r"a\_b & 50.0 (25.0--75.0) \\" in (tmp_path / "t.tex").read_text()
    assert r"\textbackslash{}input\{x\} \& 5\% \\" in latex(["name"], [[r"\input{x} & 5%"]])


def test_a_wide_table_comes_in_parts_on_a_narrow_terminal(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_in_parts(["run", "a", "b"], [["mine", "1" * 15, "2" * 15]], "")
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if "mine" in line]
    assert lines == [["mine", "1" * 15], ["mine", "2" * 15]]


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_figure_of_photos_replaces_a_public_file_with_a_private_one(tmp_path):
    figure, (axes,) = plots.panels(1, 1)
    axes.imshow(np.eye(4))
    (tmp_path / "f.pdf").touch(0o644)
    with (tmp_path / "f.pdf").open("rb") as opened_before:
        plots.save(figure, tmp_path / "f.pdf")
        assert opened_before.read() == b""
    assert (tmp_path / "f.pdf").stat().st_mode & 0o777 == 0o600


def test_validation_is_drawn_beside_the_training_loss(tmp_path):
    log = tmp_path / "metrics.csv"
    log.write_text("loss,step,val_loss,val_rank1\n,0,4,0.5\n3,0,,\n2,1,,\n,1,2.5,0.75\n")
    drawn = [[line.get_ydata().tolist() for line in a.lines] for a in training_curves(log).axes]
    assert drawn == [[[3, 2], [4, 2.5]], [[50, 75]]]
    log.write_text("loss,step\n3,0\n")
    assert [len(axes.lines) for axes in training_curves(log).axes] == [1]
