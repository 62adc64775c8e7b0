"""Choosing among a model's enrolled templates, its references."""

import torch
from torch import Tensor

KEY_VALUES = 8  # of each template; enough that two photos all but never share a key


def sample_rows(templates: Tensor, count: int) -> Tensor:
    """Up to ``count`` rows, chosen as if at random, whatever the order they were enrolled in.

    Each row's key is a hash of a few of its own values, and the highest keys are taken.
    """
    flat = templates.detach().flatten(1)
    values = flat[:, :: max(1, flat.shape[1] // KEY_VALUES)][:, :KEY_VALUES].cpu().double()
    irrationals = torch.arange(2, values.shape[1] + 2, dtype=torch.float64).log()
    keys = (values @ irrationals * 1e4).frac().abs()
    return keys.topk(min(count, len(keys))).indices.to(templates.device)


def people_left_out(excluded: Tensor, labels: Tensor) -> Tensor:
    """``(B, people)``: whose references are all in the ``(B, references)`` mask."""
    probe, row = excluded.nonzero().T
    left = labels.bincount().repeat(len(excluded), 1)
    return left.index_put_((probe, labels[row]), left.new_tensor(-1), accumulate=True) == 0
