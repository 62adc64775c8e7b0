defaults:
  - settings/quaternion_fuzzy@_here_
  - _self_

name: quaternion_fuzzy
