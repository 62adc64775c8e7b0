"""What the shell adds to an error or a warning of the library, by its code."""

from ..basics.errors import Code, QFaceError
from ..console import advised, say

ADVICE: dict[Code, str] = {
    "several_faces": "or use --largest",
    "empty_box": "a gallery that is made with --detect never takes boxes as given",
    "is_video": "see `qface watch --help`",
    "is_photo": "use `qface identify`",
    "is_gallery": "the gallery comes first, and `qface merge` joins two",
    "needs_person": "say whose it is with --person",
    "ambiguous_photo": "`qface list --photos` shows them",
    "name_taken": "if it is the same person, say so with --join",
    "holds_crops": "start a new one with --detect always, or never to take pictures as given",
    "needs_retraining": "run `qface train` on all their photos, or use the qface model",
    "file_exists": "or use --overwrite",
    "needs_key": "give it with --key-file or QFACE_KEY",
    "key_is_a_file": "or use --key-file",
    "not_sealed": "`qface rekey` seals a gallery",
    "needs_stage": "supply it with --stage MODULE.CLASS",
    "needs_detector": "supply it with --stage MODULE.FUNCTION",
    "needs_network": "if it has moved, give it with --stage FILE.onnx",
    "no_weights": "`qface download DIR` fills one",
    "bad_weights": "run `qface download` on that folder",
    "poor_photos": "`qface check` lists them",
    "namesake": "if they are one, join them with `qface rename --join`",
}
# The command that acts on each kind of finding of `qface check`.
REMEDIES = {
    "misfiled": "qface remove --photo",
    "duplicate": "qface rename --join",
    "look_alike": "qface rename --join",
}


def complain(error: QFaceError) -> None:
    """Report a file that is left out, while the job goes on."""
    say(f"error: {advised(error, ADVICE)}")
