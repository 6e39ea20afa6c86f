"""What Linux tells of a running process."""

import ctypes
import time
from pathlib import Path


def cpu_s(pid: int) -> float:
    """Of all its threads, and far finer than the ticks in /proc."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise ProcessLookupError(f"process {pid} has gone")
    return time.clock_gettime(clock.value)


def status_number(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0])


def resident_kib(pid: int) -> int:
    return status_number(pid, "VmRSS")


def peak_mib(pid: int) -> float:
    return status_number(pid, "VmHWM") / 1024


def parent(pid: int) -> int:
    return status_number(pid, "PPid")


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def tree(pid: int) -> list[int]:
    """It and its descendants."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(each for path in lists for child in path.read_text().split() for each in tree(int(child)))]
