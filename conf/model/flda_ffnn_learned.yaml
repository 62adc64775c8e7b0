# flda_ffnn with a learned illumination stage, trained end to end.
defaults:
  - flda_ffnn
  - /episodes@_global_.episodes: one_photo
  - _self_

name: flda_ffnn_learned
truncation: null
homomorphic:
  _target_: qface_torch.nn.LearnedIllumination
