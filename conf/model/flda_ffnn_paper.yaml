# The pipeline of Bozorgtabar et al.: pixels, and nothing but the network's outputs.
defaults:
  - flda_ffnn
  - _self_

name: flda_ffnn_paper
features:
  _target_: qface_torch.nn.Pixels
pca:
  components: 50
lda:
  shrinkage: 0.5
mirror: false
smoothing: 0.0
check: null
