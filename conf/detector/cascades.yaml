_target_: qface_torch.detection.Cascades
min_face: null
