# Two processes. Add trainer.accelerator=gpu for one a GPU.
defaults:
  - cpu
  - _self_

devices: 2
