"""``model=qface`` with one stage taken out, or changed, at a time.

The check of the face, which changes no rank and would hide the others' effects, is off throughout.
"""

from dataclasses import replace

from .common import cell, markdown, parser, run, trials

VARIANTS = {
    "the default": [],
    "no pose search": ["pose.tries=0"],
    "patches do not move": ["correlator.reach_down=0", "correlator.reach_across=0"],
    "no closed-form solve": ["fuzzy.solve=0"],
    "no colour profile": ["fuzzy.appearance=0", "hint=0"],
    "colour profile not whitened": ["likeness.shrinkage=1"],
    "no mirrored references": ["mirror=false"],
    "no cohort": ["cohort=0"],
    "no band-pass": ["features.outer=100"],
    "no shading kept": ["features.shading=0"],
    "every pair correlated": ["screen=100000"],
}
ROWS = [
    "ORL, 10 strangers",
    "ORL, 1 each",
    "ORL, tilted",
    "Yale B, lighting",
    "London, expression",
    "London, unseen view",
    "Pointing'04, detected",
]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", default="", help="just the sets whose name has this text")
    arguments = options.parse_args()
    # No rate here depends on the threshold.
    chosen = {
        name: replace(trial, calibrate=False, threshold=0)
        for name, trial in trials(arguments.faces, repeats=5).items()
        if name in ROWS and arguments.only in name
    }
    rows = (
        [
            name,
            *(
                cell(run(t, "qface", "model.check=null", *(f"model.{c}" for c in changes)).outcomes)
                for t in chosen.values()
            ),
        ]
        for name, changes in VARIANTS.items()
    )
    markdown(["rank1 (dir_at_1pct_fpir)", *chosen], rows)


if __name__ == "__main__":
    main()
