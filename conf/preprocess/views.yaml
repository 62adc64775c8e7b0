# Learned, so it is trained end to end.
_target_: qface_torch.nn.QuaternionViews
