defaults:
  - settings/flda_ffnn@_here_
  - _self_

name: flda_ffnn
