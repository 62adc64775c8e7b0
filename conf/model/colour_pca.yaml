defaults:
  - settings/colour_pca@_here_
  - _self_

name: colour_pca
