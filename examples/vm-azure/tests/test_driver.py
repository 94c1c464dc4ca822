import subprocess


def test_the_driver_lists_the_card():
    assert "GPU 0" in subprocess.check_output(["nvidia-smi", "-L"], text=True)
