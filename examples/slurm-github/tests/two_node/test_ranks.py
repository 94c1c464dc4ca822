import os
import subprocess


def test_srun_lands_on_both_held_nodes():
    command = ["srun", "--nodes=2", "--ntasks=2", "printenv", "SLURMD_NODENAME"]
    ranks = subprocess.check_output(command, text=True).split()
    assert sorted(ranks) == sorted(os.environ["CI_GUARDS_NODES"].split(","))
