# The model's own: yunet for sface, and otherwise cascades.
_target_: null
min_face: null
