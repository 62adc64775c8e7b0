"""Adapters that let a pretrained network give the templates of ``model=embedding``."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class CallableEmbedding(nn.Module):
    """Any function from one ``(H, W, 3)`` uint8 RGB array to a vector, such as dlib's network."""

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        super().__init__()
        # Inside a function, it is shared by copies of this module: many callables cannot be copied.
        self.function = lambda pixels: function(pixels)

    def forward(self, images: Tensor) -> Tensor:
        pixels = (images.detach() * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1)
        vectors = [
            np.asarray(self.function(p), np.float32) for p in pixels.contiguous().cpu().numpy()
        ]
        return torch.from_numpy(np.stack(vectors)).to(images)
