# @package _global_
defaults:
  - override /model: flda_ffnn_paper
  - override /protocol: holdout
  - override /dataset: orl
  - _self_

experiment: bozorgtabar2012
repeats: 10
