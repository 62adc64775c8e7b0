import os
import stat

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image

from qface_torch import Match
from qface_torch.cli.annotate import annotate, label_for
from qface_torch.data import fonts
from qface_torch.data.drawing import Label, draw
from qface_torch.data.samples import Sample


def font_with(file, letters):
    """A font that draws each of ``letters`` as a triangle, and has no others."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((400, 800))
    pen.lineTo((800, 0))
    pen.closePath()
    glyphs = {".notdef": TTGlyphPen(None).glyph(), "triangle": pen.glyph()}
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(letter): "triangle" for letter in letters})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (900, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": file.stem, "styleName": "Regular"})
    builder.save(file)
    return str(file)


def test_the_font_is_the_one_that_covers_the_name(tmp_path, monkeypatch):
    (tmp_path / "damaged.ttf").write_bytes(b"no font")
    files = [
        str(tmp_path / "damaged.ttf"),
        font_with(tmp_path / "part.ttf", "a0王"),
        font_with(tmp_path / "whole.ttf", "a0王明"),
    ]
    monkeypatch.setattr(fonts, "_system_files", lambda: files)
    monkeypatch.setattr(fonts, "_file_for", fonts._file_for.__wrapped__)
    assert fonts.font_for("王明 3.2", 14).getname()[0] == "whole"
    assert fonts.font_for("Zoë Nguyễn", 14).getname()[0] == "DejaVu Sans"
    assert fonts.font_for("देवी", 14).getname()[0] == "DejaVu Sans"  # nothing has it


@pytest.mark.parametrize("box", [(300, 220, 20, 20), (0, 0, 320, 240), (5, 5, 0, 0)])
def test_a_label_stays_inside_the_picture(box):
    def white(box):
        image = draw(Image.new("RGB", (320, 240)), [Label.of(box, "Ada", 4.0)])
        return (np.array(image)[..., 0] > 140).sum()

    assert white(box) == pytest.approx(white((50, 50, 50, 50)), rel=0.15)


def test_a_refused_claim_shows_the_name_whose_score_it_is():
    refused = Match(None, "Bo", -0.5, 2.0, (0, 0, 9, 9), ())
    assert label_for(refused, "Ada").text == "not Ada  -0.5"
    assert label_for(refused).text == "unknown  -0.5"


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_annotated_pictures_are_private_and_replace_nothing(tmp_path, orl):
    (tmp_path / "a.jpg").write_text("mine")
    saved = annotate(Sample(orl[0, 0], "", "a.png"), [], tmp_path)
    assert (saved.name, stat.S_IMODE(saved.stat().st_mode)) == ("a-2.jpg", 0o600)
    assert (tmp_path / "a.jpg").read_text() == "mine"
