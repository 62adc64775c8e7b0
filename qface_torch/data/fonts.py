"""A font that has the letters of a name, where the system has one."""

import functools
import importlib.util
from pathlib import Path

from PIL import ImageFont

NO_CHARACTER = "\uffff"  # no font has it, so it is drawn as a missing letter is
TRIAL_SIZE = 16
SOME_ASCII = frozenset("a0")  # stands for the rest, so that a new score needs no new search
STYLED = ("bold", "italic", "oblique", "light", "thin", "black", "mono", "serif")


def font_for(text: str, size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans or, if that lacks some of ``text``, the system's font that lacks the least."""
    letters = frozenset(c for c in text if not c.isascii() and not c.isspace())
    return _font(_file_for(letters | SOME_ASCII), size)


@functools.lru_cache(maxsize=1024)
def _file_for(letters: frozenset[str]) -> str:
    best = _default_file()
    fewest = _missing(best, letters)
    for file in _system_files() if fewest else ():
        try:
            missing = _missing(file, letters)
        except OSError:  # damaged, or a font of bitmaps in other sizes
            continue
        if missing < fewest:
            best = file
            fewest = missing
        if not fewest:
            break
    return best


def _missing(file: str, letters: frozenset[str]) -> int:
    """How many of ``letters`` the font draws as its sign for a missing one."""
    font = ImageFont.truetype(file, TRIAL_SIZE, layout_engine=ImageFont.Layout.BASIC)
    sign = bytes(font.getmask(NO_CHARACTER))
    return sum(bytes(font.getmask(letter)) == sign for letter in letters)


@functools.lru_cache(maxsize=32)
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)


def _default_file() -> str:
    """From matplotlib's files, without importing it. Pillow's own font has no accents."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec and spec.origin
    return str(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@functools.cache
def _system_files() -> list[str]:
    """Plain fonts first. A last-resort font claims every letter, and draws boxes."""
    from matplotlib.font_manager import findSystemFonts

    names = {file: Path(file).name.lower() for file in findSystemFonts()}
    usable = [file for file, name in names.items() if "lastresort" not in name]
    return sorted(usable, key=lambda file: (sum(word in names[file] for word in STYLED), file))
