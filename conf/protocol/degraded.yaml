defaults:
  - settings/protocol@_here_
  - _self_

name: degraded
