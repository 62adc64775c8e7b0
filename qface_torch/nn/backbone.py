"""A frozen network from torchvision or Hugging Face, as the features of ``model=embedding``."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..basics.errors import QFaceError, require

TORCHVISION = "torchvision:"
# Their classifiers read the class token. Any "pooler" is a layer that most checkpoints lack.
CLASS_TOKEN_MODELS = ("vit", "deit", "vit_msn")
IMAGENET_STATISTICS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TRIAL_SIDE = 224  # of the image on which a Hugging Face model is tried as it loads


class Backbone(nn.Module):
    """A frozen image network, with its own library's preprocessing and pooling.

    Takes ``(N, 3, H, W)`` images from 0 to 1, and gives ``(N, D)`` vectors. The network's weights
    stay where they are: they are not in ``state_dict``, nor copied into a ``.qface`` file.

    Args:
        name: ``torchvision:NAME``, or the name or folder of a Hugging Face or timm model.
        weights: For torchvision, the name of one of its sets, or a file with a state dict.
        resize: Whether images are resized and cropped as the library does for these weights, or
            only normalised. A state dict records no size, so for a file they are only normalised.
        generic: Treat every network alike: ImageNet's statistics, and then the first token or the
            mean of the last map. It is wrong for many, but it made the templates of format 1 files.
    """

    def __init__(
        self, name: str, weights: str = "DEFAULT", resize: bool = True, generic: bool = False
    ) -> None:
        super().__init__()
        self.arguments = {"name": name, "weights": weights, "resize": resize, "generic": generic}
        self.name = name
        with _explained(f"cannot load the backbone {name}"):
            if generic:
                network = _generic(name, weights)
            elif name.startswith(TORCHVISION):
                network = _torchvision(name.removeprefix(TORCHVISION), weights, resize)
            else:
                require(weights == "DEFAULT", "weights is only for torchvision's networks")
                network = _hugging_face(name, resize)
        # A list hides it from state_dict, train() and to().
        self._frozen = [network.float().eval().requires_grad_(False)]

    def forward(self, images: Tensor) -> Tensor:
        network = self._frozen[0].to(images.device)
        height, width = images.shape[-2:]
        with _explained(f"the backbone {self.name} cannot take {width}×{height} images"):
            return network(images.float()).flatten(1).to(images.dtype)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """Turn any of the many kinds of error that the libraries raise into one line."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise QFaceError(f"{what}: {cause}") from error


def _torchvision(name: str, weights: str, resize: bool) -> nn.Module:
    from torchvision import models
    from torchvision.transforms import v2

    require(name.lower() in models.list_models(models), "is not one of torchvision's classifiers")
    sets = models.get_model_weights(name)
    from_file = Path(weights).is_file()
    require(
        from_file or weights.rpartition(".")[2] in sets.__members__,
        f"{weights} is not a file, nor one of its sets of weights ({', '.join(sets.__members__)})",
    )
    chosen = sets.verify("DEFAULT" if from_file else weights)
    if from_file:
        require(
            name.lower() not in ("googlenet", "inception_v3"),
            "a file does not say which of its two input scalings to use; name a set of weights",
        )
    network = _classifier(name, weights)
    if isinstance(network, models.SqueezeNet):  # its classifier is a convolution, then this pooling
        network.classifier = nn.AdaptiveAvgPool2d(1)
    else:
        _drop_last_linear(network)
    preset = chosen.transforms()
    framing = [v2.Resize(preset.resize_size, preset.interpolation), v2.CenterCrop(preset.crop_size)]
    return _prepared(network, framing if resize and not from_file else [], preset.mean, preset.std)


def _classifier(name: str, weights: str) -> nn.Module:
    from torchvision.models import get_model

    if not Path(weights).is_file():
        return get_model(name, weights=weights)
    network = get_model(name)
    network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    return network


def _drop_last_linear(network: nn.Module) -> None:
    linear = [path for path, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    if linear:
        network.set_submodule(linear[-1], nn.Identity())


def _generic(name: str, weights: str) -> nn.Module:
    if name.startswith(TORCHVISION):
        network = _classifier(name.removeprefix(TORCHVISION), weights)
        _drop_last_linear(network)
    else:
        network = _FirstTokenOrMean(_from_extra("transformers").AutoModel.from_pretrained(name))
    return _prepared(network, [], *IMAGENET_STATISTICS)


def _prepared(
    network: nn.Module, framing: list[nn.Module], mean: Sequence[float], std: Sequence[float]
) -> nn.Module:
    from torchvision.transforms import v2  # the first version's Normalize fails torch.export

    return nn.Sequential(*framing, v2.Normalize(mean, std), network)


def _hugging_face(name: str, resize: bool) -> nn.Module:
    transformers = _from_extra("transformers")
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if config.model_type == "timm_wrapper":
        return _timm(name, resize)
    with _explained("it does not say how to prepare images"):
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    model, report = transformers.AutoModel.from_pretrained(
        name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    unused = (
        ("mask_token", "pooler.") if config.model_type in CLASS_TOKEN_MODELS else ("mask_token",)
    )
    random = sorted(key for key in report["missing_keys"] if not any(u in key for u in unused))
    require(not random, f"its checkpoint has no weights for {', '.join(random[:3])}")
    with torch.no_grad():  # a model that gives no one vector is refused now
        trial = torch.zeros(1, 3, TRIAL_SIDE, TRIAL_SIDE, dtype=torch.float32, device=model.device)
        _Transformers(model, processor, resize=True)(trial)
    return _Transformers(model, processor, resize)


def _timm(name: str, resize: bool) -> nn.Module:
    timm = _from_extra("timm")
    place = "local-dir" if Path(name).is_dir() else "hf-hub"
    network = timm.create_model(f"{place}:{name}", pretrained=True, num_classes=0)
    config = timm.data.resolve_model_data_config(network)
    steps = timm.data.create_transform(**config, normalize=False).transforms
    framing = [step for step in steps if isinstance(step, nn.Module)]  # all but making a tensor
    return _prepared(network, framing if resize else [], config["mean"], config["std"])


def _from_extra(library: str) -> Any:
    require(importlib.util.find_spec(library), "it needs the extra: pip install '.[backbones]'")
    return importlib.import_module(library)


class _FirstTokenOrMean(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        hidden = self.model(images).last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


class _Transformers(nn.Module):
    def __init__(self, model: Any, processor: Callable[..., Any], resize: bool) -> None:
        super().__init__()
        self.model = model
        self.processor = processor
        self.options = {} if resize else {"do_resize": False, "do_center_crop": False}

    def forward(self, images: Tensor) -> Tensor:
        inputs = self.processor(
            images * 255, input_data_format="channels_first", return_tensors="pt", **self.options
        ).to(images.device)
        # A model of images and text, such as CLIP, has a method for the images alone.
        output = getattr(self.model, "get_image_features", self.model)(**inputs)
        kind = self.model.config.model_type
        if kind in CLASS_TOKEN_MODELS:
            return output.last_hidden_state[:, 0]
        pooled = getattr(output, "pooler_output", None)
        if not isinstance(pooled, Tensor) or pooled.shape[:2].numel() != pooled.numel():
            raise QFaceError(f"a {kind} model does not pool an image into one vector")
        return pooled
