_target_: qface_torch.detection.YuNet
min_face: null
