"""The stages that models are made of. Images are ``(..., C, H, W)`` floats in [0, 1]."""

from .backbone import Backbone
from .background import Background
from .correlator import QuaternionCorrelator
from .embedding import CallableEmbedding
from .face_check import FaceCheck
from .features import ColourProfile, OrientedGradients, Pixels
from .ffnn import FFNN
from .fourier import QuaternionFourier
from .fuzzy import MaxProductFuzzy
from .gabor import GaborJets
from .illumination import Equalize, HistogramTruncation, Homomorphic, TanTriggs
from .lda import PCA, FuzzyLDA, PersonLikeness
from .learned_light import LearnedIllumination
from .onnx_embedding import OnnxEmbedding
from .parts import PartsCorrelator
from .pose import PoseSearch
from .quaternion_conv import QuaternionConv, QuaternionFrontEnd, QuaternionViews
from .sface import SFaceNetwork
from .shortlist_fuzzy import ShortlistFuzzy
from .stage import Stage

__all__ = [
    "FFNN",
    "PCA",
    "Backbone",
    "Background",
    "CallableEmbedding",
    "ColourProfile",
    "Equalize",
    "FaceCheck",
    "FuzzyLDA",
    "GaborJets",
    "HistogramTruncation",
    "Homomorphic",
    "LearnedIllumination",
    "MaxProductFuzzy",
    "OnnxEmbedding",
    "OrientedGradients",
    "PartsCorrelator",
    "PersonLikeness",
    "Pixels",
    "PoseSearch",
    "QuaternionConv",
    "QuaternionCorrelator",
    "QuaternionFourier",
    "QuaternionFrontEnd",
    "QuaternionViews",
    "SFaceNetwork",
    "ShortlistFuzzy",
    "Stage",
    "TanTriggs",
]
