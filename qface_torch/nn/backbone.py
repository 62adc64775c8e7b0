"""A frozen network from torchvision or Hugging Face, as the features of ``model=embedding``."""

import importlib
import importlib.util
from pathlib import Path

import torch
from torch import Tensor, nn

from ..errors import QFaceError, require

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """A frozen image network: ``torchvision:NAME``, or a Hugging Face model's name or folder.

    ``weights`` is for torchvision: the name of one of its sets, or a file with a state dict.
    The weights stay where they are, and are not copied into a ``.qface`` file.
    """

    def __init__(self, name: str, weights: str = "DEFAULT") -> None:
        super().__init__()
        self.arguments = {"name": name, "weights": weights}
        self._from_torchvision = name.startswith("torchvision:")
        try:
            network = (
                _torchvision(name.split(":")[1], weights) if self._from_torchvision else _hub(name)
            )
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise QFaceError(
                f"cannot load the backbone {name}: {str(error).splitlines()[0]}"
            ) from error
        self._frozen = [network.eval().requires_grad_(False)]  # a list hides it from state_dict

    def forward(self, images: Tensor) -> Tensor:
        network = self._frozen[0].to(images.device)
        mean, std = (images.new_tensor(v)[:, None, None] for v in (IMAGENET_MEAN, IMAGENET_STD))
        output = network((images - mean) / std)
        if not self._from_torchvision:
            # A transformer's class token; a convolutional network's mean over the last map.
            hidden = output.last_hidden_state
            output = hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
        return output.flatten(1)


def _torchvision(name: str, weights: str) -> nn.Module:
    from torchvision.models import get_model

    from_file = Path(weights).is_file()
    network = get_model(name, weights=None if from_file else weights)
    if from_file:
        network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    linear = [path for path, module in network.named_modules() if isinstance(module, nn.Linear)]
    if linear:
        network.set_submodule(linear[-1], nn.Identity())  # the ImageNet classifier
    return network


def _hub(name: str) -> nn.Module:
    require(
        importlib.util.find_spec("transformers"),
        "Hugging Face backbones need the extra: pip install 'qface-torch[backbones]'",
    )
    return importlib.import_module("transformers").AutoModel.from_pretrained(name)
