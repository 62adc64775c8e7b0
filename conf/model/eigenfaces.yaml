defaults:
  - colour_pca
  - _self_

name: eigenfaces
grey: true
