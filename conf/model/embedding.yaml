defaults:
  - settings/embedding@_here_
  - _self_

name: embedding
