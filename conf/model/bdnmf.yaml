defaults:
  - settings/bdnmf@_here_
  - _self_

name: bdnmf
