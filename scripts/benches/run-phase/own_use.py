"""Runs a guard, and prints the CPU milliseconds and the peak MiB that it used apart from its children."""

import os
import subprocess
import sys
import time
from pathlib import Path

guard, peak_kib = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
while not os.waitid(os.P_PID, guard.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
    status = Path(f"/proc/{guard.pid}/status").read_text().partition("VmHWM:")[2].split()
    peak_kib = int(status[0]) if status else peak_kib
    time.sleep(0.01)
ticks = sum(map(int, Path(f"/proc/{guard.pid}/stat").read_text().split()[13:15]))
assert guard.wait() == 0
print(ticks * 1000 // os.sysconf("SC_CLK_TCK"), peak_kib // 1024)
