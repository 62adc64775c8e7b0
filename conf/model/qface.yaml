defaults:
  - settings/qface@_here_
  - _self_

name: qface
