import os


def test_the_job_has_all_eight_gpus():
    assert os.environ["SLURM_GPUS_ON_NODE"] == "8"
