import onnxruntime
import pytest
import torch

from qface_torch import models, nn

# A size that no other test uses, so that the export is the first to ask for its constants.
SIZE = {"height": 104, "width": 88}
MAKERS = models.MODELS | {
    "qface_learned": lambda **size: models.QFace(appearance=nn.QuaternionFrontEnd(), **size),
    "quaternion_fuzzy_learned": lambda **size: models.QuaternionFuzzy(
        preprocess=nn.QuaternionViews(), **size
    ),
    "flda_ffnn_learned": lambda **size: models.FldaFfnn(
        truncation=None, homomorphic=nn.LearnedIllumination(), **size
    ),
}


@pytest.mark.parametrize("name", MAKERS)
def test_an_encoder_exports_for_any_batch_and_still_works_afterwards(name):
    check_export(MAKERS[name](**SIZE).eval())


def test_sface_exports_too(weights):
    check_export(models.SFace().eval())


def test_qface_runs_as_onnx(tmp_path):
    pytest.importorskip("onnxscript")
    model = models.QFace().eval()
    crops = torch.rand(2, 3, *model.size)
    file = str(tmp_path / "encoder.onnx")
    torch.onnx.export(model.encoder, (crops,), file, input_names=["crops"], dynamo=True)
    (templates,) = onnxruntime.InferenceSession(file).run(None, {"crops": crops.numpy()})
    assert torch.allclose(torch.from_numpy(templates), model.encode(crops), atol=1e-3)


def check_export(model):
    crops = torch.rand(5, 3, *model.size)
    batch = [{0: torch.export.Dim("batch")}]
    exported = torch.export.export(model.encoder, (crops[:2],), dynamic_shapes=batch).module()
    eager = model.encode(crops)
    assert type(eager) is torch.Tensor and eager.std(0).max() > 0
    for count in 1, 5:
        assert torch.allclose(exported(crops[:count]), eager[:count], atol=1e-4)
