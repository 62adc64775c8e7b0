# @package _global_
# quaternion_fuzzy with a learned front end, trained through its correlator and closed-form layer.
defaults:
  - quaternion_fuzzy@model
  - _self_
  - override /preprocess: views

model:
  name: quaternion_fuzzy_learned
  correlator:
    scales: [1.0] # a zoom would slide the front end's maps over one another
