# Needs the wandb package. It sends metrics to Weights & Biases, unless logger.offline=true.
_target_: lightning.pytorch.loggers.WandbLogger
save_dir: ${output_dir}
project: qface
offline: false
