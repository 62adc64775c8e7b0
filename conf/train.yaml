defaults:
  - job
  - preprocess: none
  - model: qface # after preprocess, so that a model can choose its own
  - detector: auto
  - protocol: holdout
  - trainer: cpu
  - logger: csv
  - dataset: orl # after model and protocol, so that a data set can choose its own
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
    subdir: ${hydra.job.num}-${run_name:${model.name},${checkpoint},${weights}}
  job:
    chdir: false
