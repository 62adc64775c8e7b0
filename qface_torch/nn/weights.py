"""The pretrained weights: from ``QFACE_WEIGHTS``, or from the Hugging Face hub and its cache."""

import hashlib
import logging
import os
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from ..basics.errors import QFaceError, require
from ..basics.files import replace_file

FOLDER_VARIABLE = "QFACE_WEIGHTS"
# By name, since the hub's client has had more than one HTTP library under it.
UNREACHABLE = {"OfflineModeIsEnabled", "ConnectError", "ConnectTimeout", "ProxyError"}
TRY_LATER = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
ADVICE = f"connect to the internet, or set {FOLDER_VARIABLE}=DIR to a folder that holds them"
READABLE = 0o644  # the weights are public, and often fetched for another user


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


def contents(file: WeightsFile) -> bytes:
    """The file's bytes, with its pinned hash. With ``QFACE_WEIGHTS``, nothing is fetched."""
    folder = os.environ.get(FOLDER_VARIABLE, "")
    if (file, folder) not in _loaded:
        data = _from_folder(file, folder) if folder else _from_hub(file, ADVICE)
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
            replace_file(path, at_hand or _from_hub(file, "connect to the internet"), mode=READABLE)
        paths.append(path)
    return paths


def _from_folder(file: WeightsFile, folder: str) -> bytes:
    path = Path(folder, file.name).expanduser()
    if data := _verified(path, file):
        return data
    require(path.parent.is_dir(), f"{FOLDER_VARIABLE} is {folder}, but there is no such folder")
    problem = "is damaged" if path.exists() else "is missing"
    raise QFaceError(f"{path}, in {FOLDER_VARIABLE}, {problem}", "bad_weights")


def _from_hub(file: WeightsFile, advice: str) -> bytes:
    """With the hub client's own cache, retries, time-outs and token."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(file.repository, file.name)
    if isinstance(cached, str) and (data := _verified(Path(cached), file)):
        return data
    _require_hub(file, advice)
    log = logging.getLogger("huggingface_hub")  # which has a line for each of its retries
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        for again in False, True:  # the first may give a spoilt copy from the cache
            path = hf_hub_download(file.repository, file.name, force_download=again)
            if data := _verified(Path(path), file):
                return data
    except Exception as error:  # the hub's client, and the libraries under it, raise many kinds
        problem = f"cannot fetch {file.name} ({_cause(error)})"
        raise QFaceError(f"{problem}; try again later, or {advice}") from error
    finally:
        log.setLevel(level)
    raise QFaceError(f"the download of {file.name} is damaged; try again, or {advice}")


def _require_hub(file: WeightsFile, advice: str) -> None:
    """Ask once, so that a machine with no network need not sit through the retries.

    The code is ``no_weights`` where another try would be no use.
    """
    from huggingface_hub import constants, get_hf_file_metadata, get_token, hf_hub_url

    try:
        url = hf_hub_url(file.repository, file.name)
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except Exception as error:  # any other trouble may pass, and is left to the download
        status = getattr(getattr(error, "response", None), "status_code", 0)
        require(
            status != HTTPStatus.UNAUTHORIZED or not get_token(),
            f"cannot fetch {file.name}: the hub rejects your token; renew it, or remove it",
        )
        refused = 400 <= status < 500 and status not in TRY_LATER
        if refused or type(error).__name__ in UNREACHABLE:
            problem = f"cannot fetch {file.name} ({_cause(error)})"
            raise QFaceError(f"{problem}; {advice}", "no_weights") from error


def _cause(error: BaseException) -> str:
    """The first sentence of what went wrong."""
    text = str(error.__cause__ or error).strip() or "no answer"
    return text.splitlines()[0].split(". ")[0].rstrip(".")


def _verified(path: Path, file: WeightsFile) -> bytes | None:
    data = path.read_bytes() if path.is_file() else None
    return data if data and hashlib.sha256(data).hexdigest() == file.sha256 else None


def require_pinned(sha256: str, file: WeightsFile) -> None:
    """Refuse a gallery whose templates came from other weights than ``file``."""
    require(
        sha256 == file.sha256,
        f"needs weights with the SHA-256 {sha256}, which {file.name} is not; upgrade qface_torch",
    )
