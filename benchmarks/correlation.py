"""The tuned correlation path of ``quaternion_fuzzy``, beside the plain way, on the MPIK stand-in.

The plain way makes four full-size planes for every pair, from cached spectra, at one scale. It is
timed on a sample of probes, and names the reference with the highest normalised peak.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import torch
from torch import Tensor

from qface_torch.data.samples import Sample
from qface_torch.quaternion import correlate_spectra, from_rgb
from qface_torch.research.evaluation.runs import Result, Trial
from qface_torch.research.evaluation.summary import percent
from qface_torch.research.mpik import render_standin
from qface_torch.research.protocols import Protocol

from .common import markdown, parser, run, trials

SIZE = (256, 256)
SHORTLISTED = ["ORL, 5 each", "London, degraded", "London, expression"]


def spectrum(sample: Sample) -> Tensor:
    image = torch.from_numpy(sample.read().pixels).permute(2, 0, 1) / 255
    image = from_rgb(image - image.mean())
    return torch.fft.rfft2(image / image.norm()).contiguous()


def plain(enrolled: Sequence[Sample], probes: Sequence[Sample]) -> tuple[float, float]:
    """Milliseconds for a probe, and rank1."""
    references = [spectrum(sample) for sample in enrolled]
    right, start = [], time.perf_counter()
    for probe in probes:
        f = spectrum(probe)
        # One pair at a time stays in the cache, and is faster than any batch.
        peaks = torch.stack([correlate_spectra(f, h, SIZE)[0].max() for h in references])
        right.append(enrolled[int(peaks.argmax())].person == probe.person)
    return 1000 * (time.perf_counter() - start) / len(probes), fmean(right)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sample", type=int, default=32, help="probes for the plain way")
    arguments = options.parse_args()
    trial = Trial("mpik-standin", render_standin(200, SIZE[0]), Protocol("degraded", probes=1000))
    tuned = run(trial, "quaternion_fuzzy")
    known = [i for i, outcome in enumerate(tuned.outcomes) if outcome.enrolled][: arguments.sample]
    slow, plain_rank1 = plain(tuned.enrolled[0], [tuned.probes[i] for i in known])

    def row(name: str, result: Result) -> list[str]:
        fast = result.metrics()["probe_ms"]
        rank1 = fmean(result.outcomes[i].true_rank == 1 for i in known)
        return [name, f"{fast:.2f}", percent(rank1, 1), f"{slow / fast:.0f}×"]

    # Every stand-in probe is close to a reference. This is the path of one that is not.
    distant = run(trial, "quaternion_fuzzy", "model.correlator.close=null")
    markdown(
        [
            "1,260 references of 256×256",
            "ms a probe",
            f"rank1 on the same {len(known)} probes",
            "speed",
        ],
        [
            ["plain", f"{slow:.0f}", percent(plain_rank1, 1), "1×"],
            row("tuned", tuned),
            row("tuned, as for a probe with no close match", distant),
        ],
    )

    rows = {name: t for name, t in trials(arguments.faces).items() if name in SHORTLISTED}
    rows["mpik-standin"] = trial

    def both(name: str) -> list[str]:
        one = replace(
            rows[name],
            protocol=replace(rows[name].protocol, probes=500),
            calibrate=False,
            threshold=0,
        )
        results = (run(one, "quaternion_fuzzy", *more) for more in ([], ["model.shortlist=null"]))
        return [name, *(percent(result.metrics()["rank1"]) for result in results)]

    markdown(["rank1", "shortlist", "every pair, at every scale"], map(both, rows))


if __name__ == "__main__":
    main()
