"""Choosing among a model's enrolled templates, its references."""

import numpy as np
import torch
from torch import Tensor

KEY_VALUES = 8  # of each template; enough that two photos all but never share a key
IMPOSTOR_SAMPLE = 200  # references that show how alike different people's templates are


def sample_rows(templates: Tensor, count: int) -> Tensor:
    """Up to ``count`` rows, chosen as if at random, whatever the order they were enrolled in.

    Each row's key is a hash of a few of its own values, and the highest keys are taken.
    """
    flat = templates.detach().flatten(1)
    values = flat[:, :: max(1, flat.shape[1] // KEY_VALUES)][:, :KEY_VALUES].cpu().double()
    irrationals = torch.arange(2, values.shape[1] + 2, dtype=torch.float64).log()
    keys = (values @ irrationals * 1e4).frac().abs()
    return keys.topk(min(count, len(keys))).indices.to(templates.device)


def directions(templates: Tensor) -> np.ndarray:
    """Templates of any shape as unit vectors ``(N, D)``."""
    numbers = torch.view_as_real(templates) if templates.is_complex() else templates
    return torch.nn.functional.normalize(numbers.flatten(1).float()).cpu().numpy()


def impostor_cosine(templates: Tensor, labels: Tensor) -> float:
    """The cosine that one pair of different people in a hundred reaches; −1 if there are none."""
    if len(labels.unique()) < 2:
        return -1.0
    rows = torch.from_numpy(np.unique(np.linspace(0, len(labels) - 1, IMPOSTOR_SAMPLE).astype(int)))
    people, vectors = labels[rows].cpu().numpy(), directions(templates[rows])
    cosines = (vectors @ vectors.T)[people[:, None] != people]
    return float(np.quantile(cosines, 0.99)) if len(cosines) else -1.0


def people_left_out(excluded: Tensor, labels: Tensor) -> Tensor:
    """``(B, people)``: whose references are all in the ``(B, references)`` mask."""
    probe, row = excluded.nonzero().T
    left = labels.bincount().repeat(len(excluded), 1)
    return left.index_put_((probe, labels[row]), left.new_tensor(-1), accumulate=True) == 0
