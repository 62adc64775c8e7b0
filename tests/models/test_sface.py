"""The learned pipeline. Most of these need the real weights, and check them against OpenCV's."""

import cv2
import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from PIL import Image

from benchmarks.opencv_pipeline import OpenCvPipeline
from qface_torch import Gallery, QFaceError, models, nn
from qface_torch.detection import Face, LandmarkAligner, YuNet
from qface_torch.detection.yunet.graph import scan
from qface_torch.nn import onnx_graphs
from qface_torch.nn import weights as published
from qface_torch.store.faces import FaceRecord, NewFace


@pytest.fixture
def pair(orl, scene):
    """Two people, tinted so that the order of the channels matters."""
    photo = np.array(scene((orl[0, 0], 60, 90, 1.7), (orl[4, 0], 380, 200, 1.3)))
    return (photo * [1.15, 1.0, 0.85]).clip(0, 255).astype(np.uint8)


def test_yunet_alignment_and_sface_each_agree_with_opencvs(weights, pair):
    peer, bgr = OpenCvPipeline(), pair[..., ::-1].copy()
    theirs, ours = peer.faces(bgr), scan(pair, 0.8)
    assert len(theirs) == len(ours) == 2
    for row, face in zip(theirs, ours, strict=True):
        assert [*face[:4], *np.ravel(face.landmarks), face.confidence] == pytest.approx(
            row, abs=0.01
        )
        expected = torch.from_numpy(peer.recogniser.alignCrop(bgr, row)[..., ::-1].copy())
        expected = expected.permute(2, 0, 1).float()
        assert (LandmarkAligner()(pair, face, (112, 112)) - expected).abs().mean() < 1.5
        network, vector = nn.SFaceNetwork(), torch.from_numpy(peer.vector(bgr, row))
        assert torch.allclose(F.normalize(network(expected[None] / 255))[0], vector, atol=1e-4)
        with torch.no_grad():
            for count in (1, 6):
                quick = F.normalize(network(expected.expand(count, -1, -1, -1) / 255))
                assert (quick @ vector).min() > 0.999


def test_training_sface_reaches_its_quick_path_and_its_file(weights, orl, gallery_of, tmp_path):
    model, images, file = models.SFace(), torch.rand(2, 3, 112, 112), tmp_path / "a.qface"
    gallery_of(range(2), photos=1, model=model).save(file)
    assert file.stat().st_size < 100_000
    with torch.no_grad():
        before = model.encode(images)
    model.encode(images)[:, 0].sum().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())
    torch.optim.Adam(model.parameters(), 3e-4).step()
    with torch.no_grad():
        after = model.encode(images)
    assert (after * model.encode(images)).sum(1).min() > 0.999 > (after * before).sum(1).max()
    gallery_of(range(5), photos=1, model=model).save(file)
    with torch.no_grad():
        assert torch.allclose(Gallery.load(file).model.encode(images), after, atol=1e-5)


def test_it_is_the_default_and_takes_photos_and_crops_any_way_up(weights, orl, scene, colour):
    gallery = Gallery()
    for person in range(4):
        gallery.enroll(f"p{person}", [orl[person, 0], scene((orl[person, 1], 200, 100, 2))])
    photo = np.array(scene((orl[2, 6], 300, 60, 1.6)))
    tight = orl[2, 6, 32:104, 14:78]
    for image in (
        *(np.rot90(photo, n) for n in range(4)),
        orl[2, 6],
        tight,
        cv2.resize(tight, (900, 1000)),
    ):
        assert [match.person for match in gallery.identify(image)] == ["p2"]
    (found,) = gallery.identify(photo)
    x, y, width, height = found.box
    assert all(x < a < x + width and y < b < y + height for a, b in found.landmarks)
    assert 0.8 < found.confidence <= 1
    assert (gallery.identify(orl[30, 0])[0].person, gallery.identify(colour)) == (None, [])


def test_a_near_face_hides_no_far_one_and_min_face_changes_that(weights, orl):
    photo = Image.new("L", (1920, 1080), 45)
    photo.paste(Image.fromarray(orl[0, 0]).resize((820, 1000)), (20, 40))
    for place, face in enumerate(orl[1:13, 0]):  # whose faces are then about 26 pixels wide
        photo.paste(
            Image.fromarray(face).resize((34, 41), Image.Resampling.BOX), (900 + 80 * place, 500)
        )
    pixels = np.array(photo.convert("RGB"))
    assert (len(YuNet()(pixels)), len(YuNet(min_face=60)(pixels))) == (13, 1)


def test_a_file_made_in_bfloat16_answers_alike_in_float32(
    weights, orl, gallery_of, tmp_path, monkeypatch
):
    gallery = gallery_of(range(4), photos=2, model="sface")
    gallery.save(tmp_path / "a.qface")
    (before,) = gallery.identify(orl[1, 7])
    monkeypatch.setenv("QFACE_PRECISION", "float32")
    (after,) = Gallery.load(tmp_path / "a.qface").identify(orl[1, 7])
    assert (after.person, after.score) == ("p01", pytest.approx(before.score, abs=0.1))
    monkeypatch.delenv("QFACE_WEIGHTS")
    with pytest.raises(QFaceError, match="QFACE_WEIGHTS"):
        Gallery.load(tmp_path / "a.qface")


@pytest.mark.parametrize(("model", "detector"), [("sface", "cascades"), ("qface", "yunet")])
def test_either_detector_serves_either_model(model, detector, weights, orl, scene, tmp_path):
    gallery = Gallery(model, detector=detector)
    for person in (0, 2, 4):
        gallery.enroll(f"p{person}", [scene((face, 200, 100, 2)) for face in orl[person, :3]])
    gallery.save(tmp_path / "a.qface")
    again = Gallery.load(tmp_path / "a.qface")
    assert type(again.detector).__name__.lower() == detector
    assert again.identify(scene((orl[4, 6], 90, 60, 1.7)))[0].person == "p4"


def test_sfaces_own_file_serves_as_an_onnx_model_even_once_moved(
    weights, qface, folder_of, tmp_path
):
    (network := tmp_path / "net.onnx").write_bytes(published.contents(published.SFACE))
    images = torch.rand(3, 3, 112, 112)
    assert torch.allclose(
        nn.OnnxEmbedding(str(network))(images), nn.SFaceNetwork()(images), atol=1e-3
    )
    assert (
        qface("enroll", "a.qface", folder_of(list("abcde"), photos=2), "--model", network).code == 0
    )
    network.rename(tmp_path / "moved.onnx")
    assert "--stage FILE.onnx" in qface("list", "a.qface").err
    done = qface("identify", "a.qface", "people/c/0.png", "--stage=moved.onnx", "--format=json")
    assert done.json()[0]["person"] == "c"


def graph(nodes, shape, tensors):
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)] if shape else []
    output = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    stored = [numpy_helper.from_array(value, name) for name, value in tensors.items()]
    body = helper.make_graph(nodes, "test", inputs, [output], stored)
    return helper.make_model(body, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("shape", [["N", 3, 112, 112], [2, 3, 112, 112], [1, 112, 112, 3]])
@pytest.mark.parametrize("scales_itself", [False, True])
def test_an_onnx_network_gets_the_pixels_that_it_expects(shape, scales_itself, tmp_path):
    first = (
        helper.make_node("Div", ["x", "top"], ["y"])
        if scales_itself
        else helper.make_node("Identity", ["x"], ["y"])
    )
    nodes = [first, helper.make_node("Flatten", ["y"], ["z"])]
    onnx.save(
        graph(nodes, shape, {"top": np.float32([255])}),
        tmp_path / "a.onnx",
        save_as_external_data=True,
        size_threshold=0,
    )
    images = torch.rand(3, 3, 112, 112)
    expected = images if scales_itself else 2 * images - 1
    expected = expected.permute(0, 2, 3, 1) if shape[-1] == 3 else expected
    assert torch.allclose(
        nn.OnnxEmbedding(str(tmp_path / "a.onnx"))(images), expected.flatten(1), atol=1e-6
    )


def test_other_onnx_files_are_refused_by_cause(tmp_path):
    file = tmp_path / "a.onnx"
    onnx.save(graph([helper.make_node("Flatten", ["x"], ["z"])], [1, 3, 224, 224], {}), file)
    with pytest.raises(QFaceError, match=r"it takes .*224, 224"):
        Gallery(file)
    file.write_text("<html>")
    with pytest.raises(QFaceError, match="is not an ONNX model"):
        Gallery(file)


def test_eight_bit_weights_are_read_as_onnxs_own_evaluator_reads_them():
    random = np.random.default_rng(0)
    stored = {
        "w_quantized": random.integers(-128, 128, (2, 12), np.int8),
        "w_scales": random.random((2, 3), np.float32),
        "w_zero_point": random.integers(-128, 128, (2, 3), np.int8),
        "w_shape": np.int64([2, 3, 2, 2]),
    }
    nodes = [
        helper.make_node(
            "DequantizeLinear", list(stored)[:3], ["w_dequantized"], block_size=4, axis=1
        ),
        helper.make_node("Reshape", ["w_dequantized", "w_shape"], ["w_reshaped"]),
        helper.make_node("Identity", ["w_reshaped"], ["out"]),
    ]
    model = graph(nodes, None, stored)
    (expected,) = ReferenceEvaluator(model).run(None, {})
    ours = onnx_graphs.parse(model.SerializeToString())
    onnx_graphs.dequantise(ours)
    assert np.allclose(onnx_graphs.session(ours, 1).run(None, {})[0], expected)


def test_a_callable_gets_faces_aligned_by_a_detectors_landmarks():
    pixels, seen = np.full((300, 300, 3), 200, np.uint8), []
    points = [
        (60 + 2 * y, 260 - 2 * x) for x, y in [(38, 52), (74, 52), (56, 72), (42, 92), (71, 92)]
    ]
    cv2.circle(pixels, points[0], 6, (255, 0, 0), -1)
    adapter = nn.CallableEmbedding(lambda face: seen.append(face) or [1.0])
    Gallery(
        models.Embedding(112, 112, features=adapter, aligned=True),
        detector=lambda _: [Face(80, 60, 180, 180, landmarks=tuple(points))],
        aligner=LandmarkAligner(None),
    ).enroll("a", pixels)
    assert np.argwhere(seen[0][..., 1] < 50).mean(0) == pytest.approx([52, 38], abs=1)


def test_leaving_photos_out_of_a_mean_is_refitting_without_them():
    templates, labels = F.normalize(torch.randn(9, 5)), torch.tensor([0, 0, 0, 1, 1, 2, 3, 3, 3])
    model = models.Embedding(pool="mean").fit(templates, labels)
    for groups in (labels, torch.arange(9), torch.arange(9) % 4):
        for row, scores in enumerate(model.score_without(torch.arange(9), groups)):
            for person, score in enumerate(scores):
                kept = templates[(labels == person) & (groups != groups[row])]
                direct = (
                    F.cosine_similarity(templates[row], kept.sum(0), 0) if len(kept) else -torch.inf
                )
                assert score.item() == pytest.approx(float(direct), abs=1e-5)


@pytest.mark.parametrize(("people", "reach"), [(1, 0.39), (4, 0.44), (15, 0.47), (30, 0.49)])
def test_a_small_gallery_of_unlike_people_still_refuses_a_look_alike(people, reach, weights):
    """One stranger in a hundred has that ``reach`` on the sets whose people are most alike."""
    axes = torch.eye(128)
    gallery = Gallery("sface")
    faces = [NewFace(FaceRecord(f"p{n:02}", "", f"{n:024x}")) for n in range(people)]
    gallery.enroll_templates(faces, axes[:people])
    cosines = torch.tensor([[reach - 0.01], [reach + 0.03]])
    probes = cosines * axes[0] + (1 - cosines**2).sqrt() * axes[-1]
    assert gallery.index.decide(gallery.index.scores(probes), gallery.threshold) == [None, "p00"]


def test_another_network_is_not_given_sfaces_numbers_for_video(weights):
    ours = models.SFace().video_continuity()
    for other in models.Embedding(aligned=True), models.SFace(features=torch.nn.Flatten()):
        assert all(a > b for a, b in zip(other.video_continuity(), ours, strict=True))
