"""Times the sampling workloads or the models in weft and in PyTorch on a GPU, and checks that the two agree.

Exits with 1 if they disagree, or if weft's sampling is not 1.5 times as fast by geometric mean.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import report
from run_bench import time_workload
from sides import Side
from timing import Workload, read_workloads

SAMPLING_TARGET = 1.5


def is_compared(workload: Workload, models: bool) -> bool:
    if models:
        return workload.op in ("model", "step")
    return workload.op in report.SAMPLERS and "versus" not in workload.options


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stem", help="the inputs that workloads.py wrote")
    parser.add_argument("weft", nargs="+", help="after --, the command that starts weft_bench on its backend")
    parser.add_argument("--device", default="cuda", help="PyTorch's")
    parser.add_argument("--models", action="store_true", help="the networks and training steps, in place of sampling")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    commands = {
        "eager": [sys.executable, str(Path(__file__).parent / "time_pytorch.py"), f"--device={args.device}"],
        "fused": args.weft,
    }

    rows, ratios = [], []
    with ExitStack() as stack:
        results, sides = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for name, command in commands.items():
            sides[name] = stack.enter_context(closing(Side([*command, args.stem, f"--results={results / name}"])))
            sides[name].wait()
        print(f"{'milliseconds':26} {'weft':>9} {'PyTorch':>9} {'ratio':>6}")
        for workload in read_workloads(args.stem).values():
            if not is_compared(workload, args.models):
                continue
            for row in time_workload(workload, sides, args.rounds, results):
                weft, torch = row.sides["fused"]["ms"], row.sides["eager"]["ms"]
                print(f"{row.label:26} {weft:9.3f} {torch:9.3f} {torch / weft:6.2f}", flush=True)
                rows.append(row)
                ratios.append(torch / weft)

    mean, faults = statistics.geometric_mean(ratios), report.disagreements(rows)
    target = "" if args.models else f" (target: {SAMPLING_TARGET})"
    print(f"geometric mean of the ratios: {mean:.2f}{target}", *faults, sep="\n")
    return 1 if faults or (not args.models and mean < SAMPLING_TARGET) else 0


if __name__ == "__main__":
    sys.exit(main())
