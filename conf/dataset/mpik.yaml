# @package _global_
defaults:
  - settings/mpik@dataset
  - override /model: quaternion_fuzzy
  - override /protocol: degraded
  - _self_

protocol:
  probes: 10000
