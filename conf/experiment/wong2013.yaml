# @package _global_
defaults:
  - override /model: quaternion_fuzzy
  - override /protocol: degraded
  - override /dataset: mpik
  - _self_

experiment: wong2013
protocol:
  probes: 2000 # for each of some forty runs
