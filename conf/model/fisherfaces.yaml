# PCA, crisp LDA and nearest neighbour on grey pixels.
defaults:
  - flda_ffnn_paper
  - _self_

name: fisherfaces
truncation: null
homomorphic: null
network: null
lda:
  neighbours: 0
