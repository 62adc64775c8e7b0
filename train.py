"""Train a model, test it and save it: python train.py dataset=orl"""

from qface_torch.research.jobs import run_job

if __name__ == "__main__":
    run_job("train")
