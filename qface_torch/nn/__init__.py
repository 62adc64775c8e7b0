"""The stages that models are made of. Images are ``(..., C, H, W)`` floats in [0, 1]."""

from .backbone import Backbone
from .correlator import QuaternionCorrelator
from .embedding import CallableEmbedding
from .features import ColourProfile, OrientedGradients, Pixels
from .ffnn import FFNN
from .fourier import QuaternionFourier
from .fuzzy import MaxProductFuzzy, ShortlistFuzzy
from .gabor import GaborJets
from .illumination import Equalize, HistogramTruncation, Homomorphic, TanTriggs
from .lda import PCA, FuzzyLDA, PersonLikeness
from .parts import PartsCorrelator
from .pose import PoseSearch
from .quaternion_conv import QuaternionConv, QuaternionFrontEnd
from .stage import Stage

__all__ = [
    "FFNN",
    "PCA",
    "Backbone",
    "CallableEmbedding",
    "ColourProfile",
    "Equalize",
    "FuzzyLDA",
    "GaborJets",
    "HistogramTruncation",
    "Homomorphic",
    "MaxProductFuzzy",
    "OrientedGradients",
    "PartsCorrelator",
    "PersonLikeness",
    "Pixels",
    "PoseSearch",
    "QuaternionConv",
    "QuaternionCorrelator",
    "QuaternionFourier",
    "QuaternionFrontEnd",
    "ShortlistFuzzy",
    "Stage",
    "TanTriggs",
]
