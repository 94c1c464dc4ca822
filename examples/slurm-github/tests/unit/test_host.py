import os


def test_the_unit_phase_sees_no_gpu():
    assert os.environ["CUDA_VISIBLE_DEVICES"] in ("", "-1")
