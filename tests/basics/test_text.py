import csv
import io
import sys
import unicodedata

import pytest

from qface_torch.basics.text import cell_text, printable, write_csv

REAL_NAMES = [
    "Zoë",
    "李明",
    "Doe, Jane",
    "'t Hooft",
    "علی\u200cرضا",  # Persian, with a non-joiner
    "ශ්\u200dරී",  # Sinhala, with a joiner
    "דנה\u200f 2",  # Hebrew, with a right-to-left mark
]


def test_nothing_that_breaks_or_reorders_a_line_is_printed():
    reordering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    obeyed = "".join(
        c
        for c in map(chr, range(sys.maxunicode + 1))
        if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(c) in reordering
    )
    assert printable(obeyed).isascii() and printable(obeyed).isprintable()
    assert printable("a\u202eb") == r"a\u202eb"


@pytest.mark.parametrize("name", REAL_NAMES)
def test_real_names_are_printed_as_they_are(name):
    assert printable(name) == name


@pytest.mark.parametrize("name", [*REAL_NAMES, "=1+1", "+x", "-x", "@x", "'=x", "-5", "'-5"])
def test_a_name_comes_back_from_csv_and_is_never_a_formula(name):
    write_csv(file := io.StringIO(), ["person"], [{"person": name}])
    _, (cell,) = csv.reader(io.StringIO(file.getvalue()))
    assert cell_text(cell) == name
    assert cell == "-5" or cell[0] not in "=+-@"
