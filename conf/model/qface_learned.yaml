# qface with a quaternion convolutional front end, trained end to end.
defaults:
  - qface
  - _self_

name: qface_learned
appearance:
  _target_: qface_torch.nn.QuaternionFrontEnd
