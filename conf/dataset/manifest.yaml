# @package _global_
defaults:
  - settings/manifest@dataset
  - override /model: qface
