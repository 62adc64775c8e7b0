"""Tiny random networks, saved as their libraries save them, against those libraries' answers."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import models

from qface_torch import QFaceError
from qface_torch.nn import Backbone

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
VISION = TINY | {"image_size": 32, "patch_size": 8}
TEXT = TINY | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
SQUARE = {"height": 32, "width": 32}
STATISTICS = {"image_mean": [0.3, 0.5, 0.7], "image_std": [0.2, 0.4, 0.3]}
CROPPED = {"size": {"shortest_edge": 40}, "crop_size": SQUARE} | STATISTICS


@pytest.fixture
def hf():
    return pytest.importorskip("transformers")


@pytest.fixture
def photos(colour):
    return [colour, colour.transpose(Image.Transpose.ROTATE_180)]


def batch(photos):
    return torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2) / 255


def close(ours, theirs):
    """The libraries round to 8 bits after resizing a photo, so they differ by that much."""
    return ours.shape == theirs.shape and (ours - theirs).norm() < 0.02 * theirs.norm()


def classifier_input(model, classifier, *inputs, **named):
    seen = []
    classifier.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0].flatten(1)))
    model.eval()(*inputs, **named)
    return seen[0]


def exported(backbone, images):
    dynamic = [{0: torch.export.Dim("batch", max=1024)}]
    return torch.export.export(backbone, (images,), dynamic_shapes=dynamic).module()


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("family", "config", "processor", "options"),
    [
        ("ViT", VISION, "ViT", {"size": SQUARE} | STATISTICS),
        (
            "Swin",
            {"image_size": 32, "embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 4},
            "ViT",
            {"size": SQUARE} | STATISTICS,
        ),
        (
            "ResNet",
            {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]},
            "ConvNext",
            {"size": {"shortest_edge": 32}} | STATISTICS,
        ),
    ],
)
def test_a_classifier_gives_what_its_head_reads(
    family, config, processor, options, hf, photos, tmp_path
):
    model = getattr(hf, f"{family}ForImageClassification")(getattr(hf, f"{family}Config")(**config))
    processor = getattr(hf, f"{processor}ImageProcessor")(**options)
    expected = classifier_input(model, model.classifier, **processor(photos, return_tensors="pt"))
    assert close(Backbone(saved(tmp_path, model, processor))(batch(photos)), expected)


@pytest.mark.parametrize(("family", "options"), [("CLIP", CROPPED), ("Siglip", {"size": SQUARE})])
def test_a_model_of_images_and_text_gives_its_image_embedding(
    family, options, hf, photos, tmp_path
):
    config = getattr(hf, f"{family}Config")(vision_config=VISION, text_config=TEXT)
    model = getattr(hf, f"{family}Model")(config).eval()
    processor = getattr(hf, f"{family}ImageProcessor")(**options)
    expected = model(input_ids=torch.tensor([[0, 1]]), **processor(photos, return_tensors="pt"))
    ours = Backbone(saved(tmp_path, model, processor))(batch(photos))
    assert close(torch.nn.functional.normalize(ours), expected.image_embeds)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_checkpoint_of_any_precision_gives_its_pooled_output(dtype, hf, photos, tmp_path):
    model = hf.Dinov2Model(hf.Dinov2Config(**VISION)).eval().to(dtype)
    processor = hf.BitImageProcessor(**CROPPED)
    folder = saved(tmp_path, model, processor)
    model.float()
    expected = model(**processor(photos, return_tensors="pt")).pooler_output
    assert close(Backbone(folder)(batch(photos)), expected)
    mean, std = (torch.tensor(values)[:, None, None] for values in STATISTICS.values())
    whole = model((batch(photos) - mean) / std).pooler_output
    assert torch.allclose(Backbone(folder, resize=False)(batch(photos)), whole, atol=1e-4)


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_timm_model_gives_what_its_head_reads(architecture, hf, photos, tmp_path):
    timm = pytest.importorskip("timm")
    model = timm.create_model(architecture)
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    inputs = torch.stack([transform(photo) for photo in photos])
    expected = classifier_input(model, model.get_classifier(), inputs)
    backbone = Backbone(str(tmp_path))
    assert close(backbone(batch(photos)), expected)
    if architecture == "test_resnet":  # one export covers the steps that we add
        assert close(exported(backbone, batch(photos))(batch(photos[:1])), expected[:1])


def test_hugging_face_models_that_would_give_wrong_vectors_are_refused(hf, tmp_path):
    processor = hf.ViTImageProcessor(size=SQUARE)
    vit = hf.ViTModel(hf.ViTConfig(**VISION))
    deeper = hf.ViTConfig(**VISION | {"num_hidden_layers": 2})
    for cause, parts in {
        "how to prepare images": [vit],
        "has no weights for": [vit, processor, deeper],
        "one vector": [hf.ViTMAEModel(hf.ViTMAEConfig(**VISION)), processor],
    }.items():
        with pytest.raises(QFaceError, match=f"^cannot load the backbone .*{cause}[^\n]*$"):
            Backbone(saved(tmp_path / cause[:3], *parts))
    unresized = Backbone(saved(tmp_path / "vit", vit, processor), resize=False)
    with pytest.raises(QFaceError, match="cannot take 40×48 images"):
        unresized(torch.rand(1, 3, 48, 40))


def test_named_torchvision_weights_get_their_own_transforms(photos, monkeypatch):
    network = models.squeezenet1_1().eval()
    weights = models.SqueezeNet1_1_Weights.DEFAULT
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *_, **__: network.state_dict())
    inputs = torch.stack([weights.transforms()(photo) for photo in photos])
    backbone = Backbone("torchvision:squeezenet1_1")
    assert close(backbone(batch(photos)), network.features(inputs).mean((2, 3)))
    assert backbone(batch(photos).double()).dtype == torch.float64


def test_torchvision_networks_that_would_give_wrong_vectors_are_refused(tmp_path):
    (file := tmp_path / "w.pt").write_bytes(b"not weights")
    for name, weights, cause in [
        ("fcn_resnet50", "DEFAULT", "not one of torchvision's classifiers"),
        ("resnet18", "missing.pt", "not a file, nor one of its sets"),
        ("googlenet", file, "input scalings"),
        ("squeezenet1_1", file, ""),
    ]:
        with pytest.raises(QFaceError, match=f"^cannot load the backbone .*{cause}[^\n]*$"):
            Backbone(f"torchvision:{name}", str(weights))
