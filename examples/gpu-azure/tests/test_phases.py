import os
import subprocess

import pytest


def cards():
    return subprocess.check_output(["nvidia-smi", "-L"], text=True).splitlines()


def test_the_cpu_phase_sees_no_gpu():
    assert os.environ["CUDA_VISIBLE_DEVICES"] in ("", "-1")


@pytest.mark.cuda
def test_there_is_a_gpu():
    assert cards()


@pytest.mark.standalone
@pytest.mark.parametrize("size", ["small", "large"])
def test_each_model_has_a_process_of_its_own(size):
    assert os.environ.setdefault("LOADED_MODEL", size) == size


@pytest.mark.profiling
def test_no_other_job_can_take_the_gpu():
    assert subprocess.run(["flock", "--nonblock", "/var/lock/gpu.lock", "true"]).returncode == 1
