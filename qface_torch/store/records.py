"""The photos' records as a tensor, since a safetensors header holds only 100 MB."""

import json
from collections.abc import Sequence

import torch
from torch import Tensor

from .roster import Photo


def pack_photos(photos: Sequence[Photo]) -> Tensor:
    """JSON in UTF-8, with a list for each field. A file name need not be valid Unicode."""
    columns = {name: [photo[i] for photo in photos] for i, name in enumerate(Photo._fields)}
    data = json.dumps(columns, ensure_ascii=False).encode(errors="surrogatepass")
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def unpack_photos(data: Tensor) -> list[Photo]:
    columns = json.loads(data.numpy().tobytes().decode(errors="surrogatepass"))
    return list(map(Photo._make, zip(*(columns[name] for name in Photo._fields), strict=True)))
