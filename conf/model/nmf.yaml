defaults:
  - settings/nmf@_here_
  - _self_

name: nmf
