"""Times the sampling workloads in weft and in PyTorch on a GPU, and checks that the two agree.

Exits with 1 if they disagree, or if weft is not 1.5 times as fast by geometric mean.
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
from timing import read_workloads

TARGET = 1.5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stem", help="the inputs that workloads.py wrote")
    parser.add_argument("weft", nargs="+", help="after --, the command that starts weft_bench on its backend")
    parser.add_argument("--device", default="cuda", help="PyTorch's")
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
            is_compared = workload.op in report.SAMPLERS and "versus" not in workload.options
            for row in time_workload(workload, sides, args.rounds, results) if is_compared else []:
                weft, torch = row.sides["fused"]["ms"], row.sides["eager"]["ms"]
                print(f"{row.label:26} {weft:9.3f} {torch:9.3f} {torch / weft:6.2f}", flush=True)
                rows.append(row)
                ratios.append(torch / weft)

    mean, faults = statistics.geometric_mean(ratios), report.disagreements(rows)
    print(f"geometric mean of the ratios: {mean:.2f} (target: {TARGET})", *faults, sep="\n")
    return 1 if faults or mean < TARGET else 0


if __name__ == "__main__":
    sys.exit(main())
