"""Quaternion algebra, Fourier transform and correlation, as functions on tensors.

A quaternion image has shape ``(..., 4, H, W)``, with its parts in the order 1, i, j, k.
Equation numbers are those of Wong, Lee, Loo and Lock, Informatica 37 (2013).
"""

from .algebra import conjugate, from_rgb, modulus, multiply
from .correlation import correlate, correlate_spectra, real_plane, value_at
from .fourier import iqft2, qft2
from .peaks import detect, find_peak, local_peaks, p_value, psr

__all__ = [
    "conjugate",
    "correlate",
    "correlate_spectra",
    "detect",
    "find_peak",
    "from_rgb",
    "iqft2",
    "local_peaks",
    "modulus",
    "multiply",
    "p_value",
    "psr",
    "qft2",
    "real_plane",
    "value_at",
]
