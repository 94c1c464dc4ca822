import os


def test_gemm_has_one_gpu():
    devices = os.environ["CUDA_VISIBLE_DEVICES"]
    assert devices and "," not in devices
