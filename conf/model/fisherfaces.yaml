# PCA, crisp LDA and nearest neighbour on grey pixels.
defaults:
  - flda_ffnn_paper
  - _self_

name: fisherfaces
truncation: null
homomorphic: null
network: null
log_distance: true
lda:
  neighbours: 0
