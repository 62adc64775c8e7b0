# Needs the tensorboard extra.
_target_: lightning.pytorch.loggers.TensorBoardLogger
save_dir: ${output_dir}/logs
name: tensorboard
default_hp_metric: false
