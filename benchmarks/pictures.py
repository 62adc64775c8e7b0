"""Draw the README's two strips: each paper's system at work on one probe."""

from collections.abc import Collection
from pathlib import Path

from qface_torch import Explanation, Gallery
from qface_torch.data.orl import read_orl
from qface_torch.research.evaluation.runs import Trial
from qface_torch.research.explaining import layouts
from qface_torch.research.heads import Head
from qface_torch.research.mpik import render_standin

from . import common

DOTS_PER_INCH = 100
HEADS, HEAD_SIZE = 40, 256
PROBED_PERSON = "s20"
PROBED_HEAD, PROBED_VIEW = 7, 35  # in degrees, which is between two enrolled views


def rendered_head() -> Explanation:
    gallery = Gallery("quaternion_fuzzy", detect="never")
    gallery.enroll_samples(render_standin(HEADS, HEAD_SIZE))
    return gallery.explain(Head(PROBED_HEAD, HEAD_SIZE).render([PROBED_VIEW])[0])


def orl_face() -> Explanation:
    result = common.run(Trial("orl", read_orl()), "flda_ffnn_paper")
    return result.gallery.explain(next(p for p in result.probes if p.person == PROBED_PERSON))


def draw(why: Explanation, left_out: Collection[str], file: Path) -> None:
    """The key panels, less those whose titles are ``left_out``."""
    panels = [p for p in layouts.key_panels(why, lambda face: None) if p.title not in left_out]
    layouts.strip(panels).savefig(file, dpi=DOTS_PER_INCH, pil_kwargs={"optimize": True})
    print(f"{file}: {file.stat().st_size / 1000:.0f} kB")


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--output", type=Path, default=Path("docs"), help="the folder for them")
    folder = parser.parse_args().output
    draw(rendered_head(), ["Probe"], folder / "quaternion_fuzzy.png")
    draw(orl_face(), ["Scores and threshold"], folder / "flda_ffnn.png")


if __name__ == "__main__":
    main()
