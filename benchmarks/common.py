"""The protocols that the benchmarks share, and the way they print."""

import argparse
import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hydra import compose, initialize_config_dir
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

from qface_torch import QFaceWarning
from qface_torch.data.manifests import read_manifest
from qface_torch.data.orl import read_orl
from qface_torch.data.samples import Sample
from qface_torch.research import config
from qface_torch.research.evaluation import metrics
from qface_torch.research.evaluation.runs import Result, Trial
from qface_torch.research.evaluation.scores import Outcome
from qface_torch.research.evaluation.summary import percent
from qface_torch.research.protocols import Protocol, Split


def parser(description: str | None) -> argparse.ArgumentParser:
    warnings.simplefilter("ignore", QFaceWarning)
    result = argparse.ArgumentParser(description=description)
    result.add_argument(
        "--faces",
        type=Path,
        help="the folder that holds the face sets (london/, lfw/, …); without it, ORL only",
    )
    return result


class Tilted(Protocol):
    """Holdout, with probes turned up to 15°, scaled up to 20% and shifted up to 10%, on black."""

    def split(self, samples: Sequence[Sample], seed: int) -> Split:
        enrolled, probes = super().split(samples, seed)
        torch.manual_seed(seed)
        warp = v2.RandomAffine(15, (0.1, 0.1), (0.8, 1.2), interpolation=InterpolationMode.BILINEAR)
        return Split(
            enrolled,
            [replace(s, source=np.array(warp(Image.fromarray(s.read().pixels)))) for s in probes],
        )


def trials(faces: Path | None, repeats: int = 10) -> dict[str, Trial]:
    """Every protocol that the docs report, by the name of its row."""
    orl = read_orl()
    rows = {
        "ORL, 5 each": Trial("orl", orl, repeats=repeats),
        "ORL, 10 strangers": Trial("orl", orl, Protocol(strangers=10), repeats=repeats),
        "ORL, 1 each": Trial("orl", orl, Protocol(train_per_person=1), repeats=repeats),
        "ORL, tilted": Trial("orl", orl, Tilted(), repeats=repeats),
    }
    if faces is None:
        return rows

    def trial(name: str, **options: Any) -> Trial:
        return Trial("manifest", read_manifest(faces / f"{name}.csv"), **options)

    return rows | {
        "Yale B, lighting": trial("yaleb/lighting"),
        "London, expression": trial("london/expression"),
        "London, unseen view": trial("london/unseen_view"),
        "London, degraded": trial("london/neutral", protocol=Protocol("degraded", strangers=10)),
        "London, expression, detected": trial("london/expression", detect="auto"),
        "London, unseen view, detected": trial("london/unseen_view", detect="auto"),
        "Pointing'04, detected": trial("pointing04/pose", detect="auto"),
        "LFW, 1 each, detected": trial("lfw/one_each", detect="always"),
        "LFW, 3 each, detected": trial("lfw/three_each", detect="always"),
        "CFP, frontal, detected": trial("cfp/frontal", detect="auto"),
        "CFP, profile, detected": trial("cfp/profile", detect="auto"),
    }


@cache
def settings(name: str, *overrides: str) -> dict[str, Any]:
    """The whole config that ``model=name overrides…`` gives."""
    config.register()
    with initialize_config_dir(str(config.CONF), version_base="1.3"):
        return config.plain(compose("evaluate", [f"model={name}", "output_dir=.", *overrides]))


def run(trial: Trial, name: str, *overrides: str) -> Result:
    """What ``evaluate.py model=name overrides…`` would measure."""
    values = settings(name, *overrides)
    return trial.run(name, lambda: config.make_model(values["model"], values["preprocess"]))


def cell(outcomes: Sequence[Outcome]) -> str:
    """rank1, with dir_at_1pct_fpir in brackets where there are strangers."""
    rank1, strict = (metrics.mean_rate(outcomes, rate) for rate in ("rank1", "dir_at_1pct_fpir"))
    return percent(rank1, 1) + ("" if strict is None else f" ({percent(strict, 1)})")


def at_threshold(outcomes: Sequence[Outcome]) -> str:
    """dir / fpir; nothing for a peer whose makers advise no threshold."""
    if math.isinf(outcomes[0].threshold):
        return ""
    return " / ".join(percent(metrics.mean_rate(outcomes, rate), 1) for rate in ("dir", "fpir"))


def merit(outcomes: Sequence[Outcome]) -> float:
    """What picks a peer's best setting: the sum of the rates in its cell."""
    return sum(metrics.mean_rate(outcomes, rate) or 0 for rate in ("rank1", "dir_at_1pct_fpir"))


def markdown(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table, each row as soon as it is ready."""
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def race(*jobs: Callable[[], Any], rounds: int = 5) -> list[float]:
    """The median seconds of each job. They take turns, so that a busy moment slows them all."""
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, spent in zip(jobs, seconds, strict=True):
            start = time.perf_counter()
            job()
            spent.append(time.perf_counter() - start)
    return [statistics.median(spent) for spent in seconds]
