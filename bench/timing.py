"""Reading the workloads and timing a call, the same way for every peer.

Every side prints a line a pass: the workload, the pass, then figures as KEY=VALUE. The pass `backward` is the result
and the gradients together, with ones as the cotangent. With --serve a side prints an empty line whenever it is ready,
and reads the next workload's name.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

Options = dict[str, Any]
# Of the least time for a median, since there are hundreds of them. main.cpp has the same.
PLAIN_OP_SHARE = 0.1


@dataclass
class Workload:
    name: str
    op: str
    origin: str
    options: Options


@dataclass
class Pass:
    name: str
    run: Callable[[], object]
    results: Callable[[], Sequence[np.ndarray]]
    peak_bytes: Callable[[], int] | None = None


def read_workloads(stem: str | Path) -> dict[str, Workload]:
    workloads = {}
    for row in Path(f"{stem}.tsv").read_text().splitlines():
        name, op, origin, text = row.split("\t")
        pairs = (pair.split("=") for pair in text.split())
        options = {key: text if text[:1].isalpha() else [int(n) for n in text.split(",") if n] for key, text in pairs}
        workloads[name] = Workload(name, op, origin, options)
    return workloads


def median_ms(call: Callable[[], object], warm_up: int, calls: int, seconds: float) -> float:
    for _ in range(warm_up):
        call()
    times: list[float] = []
    total = 0.0
    while len(times) < calls or total < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return 1e3 * statistics.median(times)


def add_effort_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-t", "--threads", type=int, default=2)
    parser.add_argument("--calls", type=int, default=9, help="least calls for a median")
    parser.add_argument("--seconds", type=float, default=0.3, help="least time for a median")


def side_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("stem", help="the inputs: STEM.tsv and STEM.safetensors")
    parser.add_argument("names", nargs="*", help="workloads to time; all that this peer has if none is named")
    add_effort_options(parser)
    parser.add_argument("--results", help="save what each pass computes as RESULTS.PASS.safetensors")
    parser.add_argument("--serve", action="store_true", help="take names from standard input")
    return parser


def requested_names() -> Iterator[str]:
    while True:
        print(flush=True)
        name = sys.stdin.readline().strip()
        if not name:
            return
        yield name


def run_side(args: argparse.Namespace, passes_of: Callable[[Workload, list[np.ndarray]], list[Pass]]) -> None:
    workloads, arrays = read_workloads(args.stem), load_file(f"{args.stem}.safetensors")
    previous = ""
    for name in requested_names() if args.serve else args.names or workloads:
        first_visit, previous = name != previous, name
        if first_visit:
            inputs = [arrays[key].copy() for key in sorted(arrays) if key.startswith(f"{name}.")]
            passes = passes_of(workloads[name], inputs)
        for timed in passes:
            line, is_loop = f"{name} {timed.name}", workloads[name].op == "loop"
            if first_visit and is_loop:
                line += f" first_ms={median_ms(timed.run, 0, 1, 0):.5g}"
            if first_visit and args.results:
                results = {str(i): np.array(x, order="C") for i, x in enumerate(timed.results())}
                save_file(results, f"{args.results}.{timed.name}.safetensors")
            seconds = args.seconds * (PLAIN_OP_SHARE if workloads[name].op in ("plain", "camera") else 1)
            warm_up = 3 if first_visit and not is_loop else 1
            line += f" ms={median_ms(timed.run, warm_up, args.calls, seconds):.5g}"
            if first_visit and timed.peak_bytes:
                line += f" peak_bytes={timed.peak_bytes()}"
            print(line, flush=True)
