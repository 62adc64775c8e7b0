# @package _global_
defaults:
  - settings/folder@dataset
  - override /model: qface
