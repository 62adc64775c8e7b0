# @package _global_
defaults:
  - settings/orl@dataset
  - override /model: flda_ffnn
