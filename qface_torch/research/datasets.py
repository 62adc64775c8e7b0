"""The data sets that the scripts can name, each as the dataclass of its settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

from ..basics.errors import require
from ..data.folders import read_folder
from ..data.manifests import read_manifest
from ..data.orl import read_orl
from ..data.samples import Sample
from ..detection import Detect
from ..nn.stage import Rule, check_settings
from .mpik import PATTERN, read_mpik, render_standin


@dataclass
class Dataset:
    name: ClassVar[str]

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def label(self) -> str:
        """What results call this data set."""
        return self.name

    def samples(self) -> list[Sample]:
        raise NotImplementedError


@dataclass
class Orl(Dataset):
    name = "orl"
    root: str | None = None

    def samples(self) -> list[Sample]:
        return read_orl(None if self.root is None else Path(self.root).expanduser())


@dataclass
class Mpik(Dataset):
    """Without a ``root``, a stand-in of ``people`` rendered heads, ``size`` pixels square."""

    name = "mpik"
    root: str | None = None
    pattern: str = PATTERN
    people: Annotated[int, Rule("a whole number from 1 to 2,000", lambda x: 0 < x <= 2000)] = 200
    size: Annotated[int, Rule("a whole number from 32 to 512", lambda x: 32 <= x <= 512)] = 256

    @property
    def label(self) -> str:
        return "mpik-standin" if self.root is None else "mpik"

    def samples(self) -> list[Sample]:
        if self.root is None:
            return render_standin(self.people, self.size)
        return read_mpik(Path(self.root).expanduser(), self.pattern)


@dataclass
class Folder(Dataset):
    name = "folder"
    root: str | None = None
    detect: Detect = "auto"

    def samples(self) -> list[Sample]:
        require(self.root, "dataset=folder needs dataset.root=FOLDER, with a sub-folder a person")
        return read_folder(Path(str(self.root)).expanduser())


@dataclass
class Manifest(Dataset):
    name = "manifest"
    file: str | None = None
    detect: Detect = "auto"

    def samples(self) -> list[Sample]:
        require(self.file, "dataset=manifest needs dataset.file=FILE.csv")
        return read_manifest(Path(str(self.file)).expanduser())


DATASETS: dict[str, type[Dataset]] = {kind.name: kind for kind in (Orl, Mpik, Folder, Manifest)}
