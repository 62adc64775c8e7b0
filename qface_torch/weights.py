"""The pretrained weights: from ``QFACE_WEIGHTS``, or from the Hugging Face hub and its cache."""

import hashlib
import logging
import os
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from .errors import QFaceError, require

FOLDER_VARIABLE = "QFACE_WEIGHTS"
# Seconds for the hub's first answer: where the weights were asked for, and where they can be done
# without, so that a machine with no network soon knows.
PATIENCE = 20.0
HASTE = 2.0
ADVICE = (
    "connect to the internet, or run `qface download DIR` on a machine that is "
    f"and set {FOLDER_VARIABLE}=DIR"
)


class WeightsUnavailable(QFaceError):
    """The weights are not at hand, and cannot be fetched."""


class WeightsFile(NamedTuple):
    repository: str
    name: str
    sha256: str


YUNET = WeightsFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar_int8bq.onnx",
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
)
SFACE = WeightsFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec_int8bq.onnx",
    "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
)


_loaded: dict[tuple[WeightsFile, str], bytes] = {}  # by file and folder


def contents(file: WeightsFile, patience: float = PATIENCE) -> bytes:
    """The file's bytes, with its pinned hash. With ``QFACE_WEIGHTS``, nothing is fetched."""
    folder = os.environ.get(FOLDER_VARIABLE, "")
    if (file, folder) not in _loaded:
        data = _from_folder(file, folder) if folder else _from_hub(file, ADVICE, patience)
        _loaded[file, folder] = data
    return _loaded[file, folder]


def download(folder: str | os.PathLike[str]) -> list[Path]:
    """Fill ``folder`` with the weights, for use as ``QFACE_WEIGHTS``, and return their paths."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = []
    for file in (YUNET, SFACE):
        path = Path(folder, file.name)
        if not _verified(path, file):
            at_hand = _verified(Path(os.environ.get(FOLDER_VARIABLE) or folder, file.name), file)
            partial = path.with_name(f".{file.name}.{os.getpid()}.partial")
            try:
                partial.write_bytes(at_hand or _from_hub(file, "connect to the internet"))
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        paths.append(path)
    return paths


def _from_folder(file: WeightsFile, folder: str) -> bytes:
    path = Path(folder, file.name).expanduser()
    if data := _verified(path, file):
        return data
    problem = "is damaged" if path.exists() else "is missing"
    raise WeightsUnavailable(
        f"{path}, in {FOLDER_VARIABLE}, {problem}; run `qface download {folder}`"
    )


def _from_hub(file: WeightsFile, advice: str, patience: float = PATIENCE) -> bytes:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(file.repository, file.name)
    if isinstance(cached, str) and (data := _verified(Path(cached), file)):
        return data
    log = logging.getLogger("huggingface_hub")  # which has a line for each of its retries
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        _reach_hub(file, patience)
        path = Path(hf_hub_download(file.repository, file.name, force_download=True, token=False))
    except Exception as error:  # the hub's client, and the libraries under it, raise many kinds
        cause = (
            (str(error.__cause__ or error).strip() or "no answer")
            .splitlines()[0]
            .split(". ")[0]
            .rstrip(".")
        )
        raise WeightsUnavailable(f"cannot fetch {file.name} ({cause}); {advice}") from error
    finally:
        log.setLevel(level)
    if data := _verified(path, file):
        return data
    raise WeightsUnavailable(f"the download of {file.name} is damaged; try again, or {advice}")


def _reach_hub(file: WeightsFile, patience: float) -> None:
    """Ask for the file's details. It is done in a thread, as no timeout covers a name's look-up."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            url = hf_hub_url(file.repository, file.name)
            answer.set_result(get_hf_file_metadata(url, token=False, timeout=patience))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    answer.result(patience)


def _verified(path: Path, file: WeightsFile) -> bytes | None:
    data = path.read_bytes() if path.is_file() else None
    return data if data and hashlib.sha256(data).hexdigest() == file.sha256 else None


def require_pinned(sha256: str, file: WeightsFile) -> None:
    """Refuse a gallery whose templates came from other weights than ``file``."""
    require(
        sha256 == file.sha256,
        f"needs weights with the SHA-256 {sha256}, which {file.name} is not; upgrade qface_torch",
    )
