# For harsh light: the homomorphic filter takes out all of the illumination.
defaults:
  - flda_ffnn
  - _self_

name: flda_ffnn_harsh
truncation: null
homomorphic:
  low: 0.0
  cutoff: 14.0
  floor: 0.01
  squash: true
features:
  _target_: qface_torch.nn.Pixels
  cell: 1
mirror: false
smoothing: 0.0
check: null
