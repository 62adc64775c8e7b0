"""The first call fills a cache. Nothing about that call may reach a later one."""

from contextlib import contextmanager

import pytest
import torch
from torch._subclasses import FakeTensorMode

from qface_torch.nn.resample import constant


@contextmanager
def default_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting",
    [
        FakeTensorMode,
        default_float64,
        torch.inference_mode,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
    ids=["fake tensors", "float64", "inference", "another device", "autocast"],
)
def test_a_constant_does_not_remember_the_settings_of_its_first_call(setting):
    identity = constant(lambda side: torch.eye(side) @ torch.eye(side))
    with setting():
        identity(2)
    later = identity(2)
    assert later is identity(2)
    assert (type(later), later.dtype, later.is_inference()) == (torch.Tensor, torch.float32, False)
    assert later.tolist() == [[1, 0], [0, 1]]
