"""The programs that are compared, each in a process of its own, and the check that they agree."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

Figures = dict[str, float]

# Spares the peers their page faults. weft runs with the C library's defaults, as a user's program would.
PEER_ENVIRONMENT = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
QUIET = {"KINETO_LOG_LEVEL": "6", "TORCH_LOGS": "-onnx", "PYTHONWARNINGS": "ignore"}


class Side:
    """A program that speaks timing.py's protocol. Between turns it is stopped, so that its threads cannot spin."""

    def __init__(self, command: list[str], is_peer: bool = False) -> None:
        self.command = command
        environment = dict(os.environ) | (PEER_ENVIRONMENT | QUIET if is_peer else {})
        self.process = subprocess.Popen(
            [*command, "--serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )

    def wait(self) -> dict[str, Figures]:
        """Reads until the side is ready for more, and returns the figures by pass."""
        assert self.process.stdout
        passes = {}
        while (line := self.process.stdout.readline()) != "\n":
            if not line.endswith("\n"):
                raise SystemExit(f"bench: stopped with status {self.process.wait()}: {' '.join(self.command)}")
            _, name, *pairs = line.split()
            passes[name] = {key: float(value) for key, value in (pair.split("=") for pair in pairs)}
        self.process.send_signal(signal.SIGSTOP)
        return passes

    def time(self, workload: str) -> dict[str, Figures]:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        print(workload, file=self.process.stdin, flush=True)
        return self.wait()

    def peak_resident_bytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * float(status.partition("VmHWM:")[2].split()[0])

    def close(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate()


def differences(actual: Path, expected: Path) -> Figures:
    """Summed absolute difference over summed magnitude, for the result and for the worst gradient.

    Sums, since in f32 each side puts a few samples on the other side of a cell's edge, where the gradient jumps.
    """
    got, wanted = load_file(actual), load_file(expected)
    errors = []
    for i in range(len(wanted)):
        a, b = got[str(i)].ravel().astype(float), wanted[str(i)].ravel()
        difference = float(np.abs(a - b).sum()) if a.size == b.size else np.inf
        error = difference and float(difference / np.abs(b).sum())
        errors.append(np.inf if np.isnan(error) else error)
    return {"result_error": errors[0], "gradient_error": max(errors[1:], default=0.0)}
