"""The recognisers: ours, the two papers', their rivals, and an adapter for pretrained ones."""

from .base import Recogniser
from .colour_pca import ColourPca
from .embedding import Embedding
from .flda_ffnn import FldaFfnn
from .gabor import Gabor
from .nmf import BlockDiagonalNmf, Nmf
from .qface import QFace
from .quaternion_fuzzy import QuaternionFuzzy
from .sface import SFace

# Those that need no weights.
MODELS: dict[str, type[Recogniser]] = {
    "qface": QFace,
    "quaternion_fuzzy": QuaternionFuzzy,
    "flda_ffnn": FldaFfnn,
    "nmf": Nmf,
    "bdnmf": BlockDiagonalNmf,
    "gabor": Gabor,
    "colour_pca": ColourPca,
    "embedding": Embedding,
}

__all__ = [
    "MODELS",
    "BlockDiagonalNmf",
    "ColourPca",
    "Embedding",
    "FldaFfnn",
    "Gabor",
    "Nmf",
    "QFace",
    "QuaternionFuzzy",
    "Recogniser",
    "SFace",
]
