"""Our models beside the peers, on the same splits: accuracy, names given, then times."""

from collections.abc import Iterator
from dataclasses import replace

from .common import at_threshold, cell, markdown, merit, parser, run, trials
from .peers import PEERS, PeerResult, run_peer

MODELS = ["qface", "quaternion_fuzzy", "flda_ffnn"]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--models", nargs="*", default=["sface", *MODELS])
    options.add_argument("--peers", nargs="*", default=list(PEERS), choices=list(PEERS))
    options.add_argument("--only", default="", help="just the rows whose name has this text")
    options.add_argument("--repeats", type=int, default=10, help="splits of ORL")
    arguments = options.parse_args()
    times, named = [], []

    def rows() -> Iterator[list[str]]:
        for row, trial in trials(arguments.faces, arguments.repeats).items():
            if arguments.only not in row:
                continue
            if row == "ORL, tilted":  # every split has new pixels, and dlib is slow
                trial = replace(trial, repeats=min(3, trial.repeats))
            results = []
            for name in arguments.models:
                result = run(trial, name)
                figures = result.metrics()
                results.append(
                    PeerResult(result.outcomes, figures["enroll_seconds"], figures["probe_ms"])
                )
            for name in arguments.peers:
                tried = [run_peer(make, trial) for make in PEERS[name]]
                results.append(max(tried, key=lambda r: merit(r.outcomes)))
            times.append([row, *(f"{r.enroll_seconds:.2f} / {r.probe_ms:.2f}" for r in results)])
            named.append([row, *(at_threshold(result.outcomes) for result in results)])
            yield [row, *(cell(result.outcomes) for result in results)]

    markdown(["rank1 (dir_at_1pct_fpir)", *arguments.models, *arguments.peers], rows())
    markdown(["dir / fpir, at the default", *arguments.models, *arguments.peers], named)
    markdown(["enrol, s / probe, ms", *arguments.models, *arguments.peers], times)


if __name__ == "__main__":
    main()
