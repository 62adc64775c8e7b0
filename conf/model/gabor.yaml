defaults:
  - settings/gabor@_here_
  - _self_

name: gabor
