"""The scripts' settings: dataclasses hold the defaults, and ``conf/`` picks and overrides them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from hydra import compose
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from .. import nn
from ..basics.errors import require
from ..detection import Detector
from ..matching.thresholds import OperatingPoint
from ..models import MODELS, Recogniser
from ..nn.stage import Count, Rule, check_settings
from ..store import specs
from ..training.hardware import Hardware
from ..training.settings import Episodes
from .datasets import DATASETS, Dataset
from .protocols import Protocol

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
HARDWARE = ("accelerator", "devices")  # of the trainer section; the rest are Lightning's own


@dataclass
class Job:
    """The top-level settings of both scripts.

    ``checkpoint`` tests a saved gallery as it is; ``weights`` takes only its trained model, and
    enrols afresh. ``stages`` lists your own classes, if either file needs them.
    """

    output_dir: str = "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}"
    seed: Annotated[
        int, Rule("a whole number from 0 to 2,000,000,000", lambda x: 0 <= x <= 2e9)
    ] = 0
    repeats: Count = 1
    fpir: float = 0.01
    threshold: float | None = None
    calibrate: bool = True
    checkpoint: str | None = None
    weights: str | None = None
    stages: list = field(default_factory=list)
    experiment: Literal["wong2013", "bozorgtabar2012"] | None = None

    def __post_init__(self) -> None:
        check_settings(self)
        OperatingPoint(self.fpir)
        require(self.calibrate or self.threshold is not None, "calibrate=false needs a threshold=")
        require(not (self.checkpoint and self.weights), "give checkpoint= or weights=, not both")


def register() -> None:
    """Give Hydra every dataclass's defaults, as the ``settings`` that the YAML files start from."""
    store = ConfigStore.instance()
    job = {name: value for name, value in asdict(Job()).items() if name != "experiment"}
    store.store("job", job | {"episodes": asdict(Episodes())}, package="_global_")
    store.store("protocol", asdict(Protocol()), "protocol/settings")
    store.store("trainer", {name: getattr(Hardware, name) for name in HARDWARE}, "trainer/settings")
    for name, dataset in DATASETS.items():
        store.store(name, {"name": name} | asdict(dataset()), "dataset/settings")
    for name, model in MODELS.items():
        spec = specs.describe(model())
        store.store(name, {k: v for k, v in spec.items() if k != "preprocess"}, "model/settings")
    stages = {"homomorphic": nn.Homomorphic, "equalize": nn.Equalize, "tan_triggs": nn.TanTriggs}
    for name, stage in stages.items():
        store.store(name, specs.describe(stage()), "preprocess/settings")


def plain(config: DictConfig) -> dict[str, Any]:
    """``config`` as dicts and lists, with every interpolation resolved."""
    container: Any = OmegaConf.to_container(config, resolve=True)
    return container


def section(kind: Any, values: Mapping[str, Any]) -> Any:
    """The dataclass ``kind``, from a section of the config."""
    unknown = [name for name in values if name not in kind.__dataclass_fields__]
    require(not unknown, f"{kind.__name__} has no setting called {', '.join(unknown)}")
    # Hydra reads a path such as 2024 as a number.
    paths = ("output_dir", "root", "file", "data")
    return kind(**{k: str(v) if k in paths and v is not None else v for k, v in values.items()})


def make_dataset(values: Mapping[str, Any]) -> Dataset:
    require(values["name"] in DATASETS, f"there is no data set called {values['name']}")
    return section(DATASETS[values["name"]], {k: v for k, v in values.items() if k != "name"})


def make_model(values: Mapping[str, Any], preprocess: Mapping[str, Any]) -> Recogniser:
    spec = {name: value for name, value in values.items() if name != "name"}
    require("_target_" in spec, "the model needs a _target_")
    if ours := specs.BUILT_IN.get(spec["_target_"]):
        spec = _without_leftovers(spec, specs.describe(ours()))
    model = specs.build(spec | {"preprocess": preprocess}, specs.imported)
    require(isinstance(model, Recogniser), f"{spec['_target_']} is not a Recogniser")
    return model  # type: ignore[return-value]


def make_detector(values: Mapping[str, Any]) -> Detector | None:
    """The detector that the config names; None leaves it to the model."""
    if values["_target_"] is None:
        require(values["min_face"] is None, "detector.min_face needs detector=yunet or cascades")
        return None
    detector = specs.build(values, specs.imported)
    require(isinstance(detector, Detector), f"{values['_target_']} is not a Detector")
    return detector  # type: ignore[return-value]


def make_hardware(trainer: Mapping[str, Any], logger: Mapping[str, Any]) -> Hardware:
    """The ``trainer`` and ``logger`` sections. A logger with no ``_target_`` is the CSV file."""
    require(
        logger.get("_target_") or set(logger) <= {"_target_"},
        "logger=csv has no settings; choose another logger, or name one by its _target_",
    )
    return Hardware(
        **{name: value for name, value in trainer.items() if name in HARDWARE},
        options={name: value for name, value in trainer.items() if name not in HARDWARE},
        logger=dict(logger) if logger.get("_target_") else None,
    )


def preset(name: str) -> dict[str, Any]:
    """The ``model`` section that ``model=name`` gives. Hydra must be running."""
    return plain(compose("evaluate", [f"model={name}"]).model)


def _without_leftovers(spec: Mapping[str, Any], default: Mapping[str, Any]) -> dict[str, Any]:
    """Hydra merges: a stage whose class was swapped still has the old class's settings."""
    cleaned = dict(spec)
    for name, stage in spec.items():
        old = default.get(name)
        if (
            isinstance(stage, dict)
            and isinstance(old, dict)
            and stage.get("_target_") != old["_target_"]
        ):
            cleaned[name] = {k: v for k, v in stage.items() if k not in old or old[k] != v}
    return cleaned
