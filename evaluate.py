"""Test a model, or run an experiment: python evaluate.py dataset=mpik"""

from qface_torch.research.jobs import run_job

if __name__ == "__main__":
    run_job("evaluate")
