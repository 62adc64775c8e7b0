"""The two probes that a report explains."""

from dataclasses import replace

from qface_torch.data.orl import read_orl
from qface_torch.models import QFace
from qface_torch.research.evaluation.examples import examples, show_examples
from qface_torch.research.evaluation.pages import Page
from qface_torch.research.evaluation.runs import Trial
from qface_torch.research.protocols import Protocol


def test_a_report_explains_a_right_answer_and_a_wrong_one(tmp_path):
    samples = [s for s in read_orl() if s.person in ("s1", "s2", "s3")]
    trial = Trial("orl", samples, Protocol(train_per_person=2), repeats=2)
    scores = sorted(o.score for o in trial.run("qface", QFace).outcomes if not o.repeat)
    result = replace(trial, threshold=scores[3]).run("qface", QFace)  # which turns four away
    (right, _), (wrong, _) = examples(result).values()
    assert right.right and not wrong.right and right.repeat == wrong.repeat == 0
    page = Page("")
    show_examples(page, result)
    page.write(tmp_path / "page.html")
    text = (tmp_path / "page.html").read_text("utf-8")
    assert f"Named {right.person}: the score, {right.score:.3g}," in text
    assert f"whose score, {wrong.score:.3g}," in text
    faultless = replace(result, outcomes=[right], probes=result.probes[:1])
    assert list(examples(faultless)) == ["A right answer, explained"]
