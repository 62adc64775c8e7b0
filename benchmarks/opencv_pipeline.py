"""The strongest peer: OpenCV's own YuNet and SFace, with our weights, at a picture's own size."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from qface_torch.nn import onnx_graphs, weights

ADVISED_THRESHOLD = 0.363  # the cosine that OpenCV's documentation gives
CONFIDENCE = 0.8  # its default, 0.9, misses many plain faces


class OpenCvPipeline:
    """Detect, align and encode, as OpenCV's tutorial does. One thread may use it at a time."""

    def __init__(self, confidence: float = CONFIDENCE) -> None:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        with tempfile.TemporaryDirectory() as folder:
            yunet, sface = Path(folder, "yunet.onnx"), Path(folder, "sface.onnx")
            yunet.write_bytes(weights.contents(weights.YUNET))
            # OpenCV runs this file only once its weights are no longer listed as inputs.
            sface.write_bytes(
                onnx_graphs.parse(weights.contents(weights.SFACE)).SerializeToString()
            )
            self.detector = cv2.FaceDetectorYN.create(str(yunet), "", (320, 320), confidence)
            self.recogniser = cv2.FaceRecognizerSF.create(str(sface), "")

    def faces(self, bgr: np.ndarray) -> np.ndarray:
        """``(faces, 15)``: each face's box, five landmarks and confidence."""
        self.detector.setInputSize(bgr.shape[1::-1])
        found = self.detector.detect(bgr)[1]
        return np.empty((0, 15), np.float32) if found is None else found

    def vector(self, bgr: np.ndarray, face: np.ndarray) -> np.ndarray:
        """The unit vector of one of ``faces``."""
        vector = self.recogniser.feature(self.recogniser.alignCrop(bgr, face))[0]
        return vector / np.linalg.norm(vector)

    def vectors(self, bgr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every face, and the unit vectors ``(faces, 128)``."""
        faces = self.faces(bgr)
        return faces, np.array([self.vector(bgr, face) for face in faces]).reshape(-1, 128)
