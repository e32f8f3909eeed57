"""Times weft and its peers in turn on the same inputs, and checks that they agree.

A run of every workload rewrites the table and the chart in docs/. Exits with 1 if the sides disagree.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import report
from sides import Side, differences
from timing import Workload, add_effort_options, read_workloads

HERE = Path(__file__).parent
# How far each workload is enlarged to put it past the cache, before it is enlarged ten times more.
SCALING = {"photo": 6, "frame": 1, "volume_flow": 3, "thumbnail": 2, "patches": 2.5}
LOOP_CALLS = 3
MODEL_SIDES = ("channels_last", "layers", "bf16", "onnx", "jax")


def commands(args: argparse.Namespace) -> dict[str, list[str]]:
    torch = [f"{args.peers}/torch/bin/python", f"{HERE}/time_pytorch.py", args.inputs]
    opencv = [f"{args.peers}/opencv/bin/python", f"{HERE}/time_opencv.py", args.inputs]
    weft, threads = [args.weft, args.inputs], f"--threads={args.threads}"
    return {
        "eager": [*torch, threads],
        "fused": [*weft, threads, "--floor"],
        "compile": [*torch, threads, "--compile"],
        "channels_last": [*torch, threads, "--channels-last"],
        "composed": [*weft, threads, "--impl=composed"],
        "lesson": [*weft, threads, "--impl=lesson"],
        "opencv": [*opencv, threads],
        "layers": [*weft, threads, "--impl=layers"],
        "bf16": [*weft, threads, "--impl=bf16"],
        "onnx": [f"{args.peers}/onnx/bin/python", f"{HERE}/time_onnx.py", args.inputs, threads],
        "jax": [f"{args.peers}/jax/bin/python", f"{HERE}/time_jax.py", args.inputs, threads],
        "eager_1": [*torch, "--threads=1"],
        "fused_1": [*weft, "--threads=1"],
    }


def takes_part(side: str, workload: Workload) -> bool:
    if "versus" in workload.options:
        return side in ("fused", "composed")
    if workload.op == "camera":
        return side in ("opencv", "fused")
    if workload.op == "plain":
        return side in ("eager", "fused")
    if workload.op == "model":
        return side in ("eager", "fused", "compile", *MODEL_SIDES)
    if side in MODEL_SIDES:
        return False
    if side.endswith("_1"):
        return workload.op in report.SAMPLERS
    return side != "composed" or workload.op not in ("step", "formula")


def time_workload(workload: Workload, sides: dict[str, Side], rounds: int, results: Path) -> list[report.Row]:
    rows: dict[str, report.Row] = {}
    for _ in range(rounds):
        for side in (side for side in sides if takes_part(side, workload)):
            for name, figures in sides[side].time(workload.name).items():
                best = rows.setdefault(name, report.Row(workload, name, {})).sides.setdefault(side, {})
                best |= {key: min(value, best.get(key, value)) for key, value in figures.items()}
    for row in rows.values():
        for side, figures in row.sides.items():
            saved = results / f"{side}.{row.pass_name}.safetensors"
            if side != row.judge and row.judge in row.sides and saved.exists():
                figures |= differences(saved, results / f"{row.judge}.{row.pass_name}.safetensors")
    for saved in results.iterdir():
        saved.unlink()
    return list(rows.values())


def time_all(args: argparse.Namespace, workloads: list[Workload]) -> list[report.Row]:
    rows = []
    with ExitStack() as stack:
        results, sides = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for name, command in commands(args).items():
            if name not in args.without:
                command += [f"--calls={args.calls}", f"--seconds={args.seconds}"]
                command += [] if name.endswith("_1") or name == "bf16" else [f"--results={results / name}"]
                sides[name] = stack.enter_context(closing(Side(command, is_peer=command[0] != args.weft)))
        for side in sides.values():
            side.wait()
        for workload in workloads:
            for row in time_workload(workload, sides, args.rounds, results):
                rows.append(row)
                times = "  ".join(f"{side} {figures['ms']:.3g}" for side, figures in row.sides.items())
                print(f"{row.label:26} {times}", file=sys.stderr, flush=True)
    return rows


def time_loop(args: argparse.Namespace, workload: Workload) -> report.Row:
    """Each round starts new processes, since the first call and the resident memory count too."""
    rounds = []
    for _ in range(args.rounds):
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            sides = {}
            for name in ("fused",) if "alone" in workload.options else ("eager", "fused"):
                command = [*commands(args)[name], f"--calls={LOOP_CALLS}", f"--results={folder}/{name}"]
                command[command.index(args.inputs)] += ".loops"
                sides[name] = stack.enter_context(closing(Side(command, is_peer=name == "eager")))
                sides[name].wait()
            rounds += time_workload(workload, sides, 1, Path(folder))
            for name, side in sides.items():
                rounds[-1].sides[name]["resident_bytes"] = side.peak_resident_bytes()
    best = {
        side: {key: min(row.sides[side][key] for row in rounds) for key in figures}
        for side, figures in rounds[0].sides.items()
    }
    return report.Row(workload, "step", best)


def time_scaling(args: argparse.Namespace, workload: Workload) -> list[report.Row]:
    rows: dict[str, report.Row] = {}
    for size, factor in (("small", 1), ("large", 10)):
        command = [*commands(args)["fused"][:-1], f"--pixels={SCALING[workload.name] * factor}", "--calls=3"]
        with closing(Side([*command, f"--seconds={args.seconds}"])) as side:
            side.wait()
            for name, figures in side.time(workload.name).items():
                rows.setdefault(name, report.Row(workload, name, {})).sides[size] = figures
    return list(rows.values())


def describe(args: argparse.Namespace) -> str:
    def version(peer: str, module: str) -> str:
        command = [f"{args.peers}/{peer}/bin/python", "-c", f"import {module}; print({module}.__version__)"]
        return subprocess.check_output(command, text=True).strip()

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{model[1] if model else os.uname().machine}, {args.threads} threads; PyTorch {version('torch', 'torch')}, "
        f"OpenCV {version('opencv', 'cv2')}, ONNX Runtime {version('onnx', 'onnxruntime')}, "
        f"JAX {version('jax', 'jax')}. Each time is in milliseconds: the best of {args.rounds} rounds' medians, "
        f"each over at least {args.seconds:g} s and {args.calls} calls, or {LOOP_CALLS} for a recurrence."
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these workloads or ops, leaving docs/ alone")
    parser.add_argument("--weft", required=True, help="the program weft_bench")
    parser.add_argument("--peers", required=True, help="the folder with the peers' environments")
    parser.add_argument("--inputs", required=True, help="the stem that workloads.py wrote")
    parser.add_argument("--out", type=Path, default=Path("out"), help="where every figure goes, as bench.json")
    parser.add_argument("--rounds", type=int, default=3)
    add_effort_options(parser)
    optional = [
        "compile",
        "channels_last",
        "onnx",
        "jax",
        "composed",
        "lesson",
        "opencv",
        "eager_1",
        "fused_1",
        "scaling",
    ]
    parser.add_argument("--without", action="append", default=[], choices=optional, help="leaves docs/ alone too")
    return parser.parse_intermixed_args()


def names_of(workload: Workload) -> list[str]:
    """What selects it on the command line."""
    return [
        workload.name,
        workload.op,
        *(workload.options[key] for key in ("function", "task") if key in workload.options),
    ]


def main() -> int:
    args = parse_arguments()
    known = read_workloads(args.inputs) | read_workloads(f"{args.inputs}.loops")
    if unknown := set(args.names) - {key for w in known.values() for key in names_of(w)}:
        choices = dict.fromkeys(key for w in known.values() for key in names_of(w)[w.op in ("plain", "camera") :])
        raise SystemExit(f"bench: expected workloads among {', '.join(choices)}; got {', '.join(sorted(unknown))}")
    workloads = [w for w in known.values() if not args.names or set(args.names) & set(names_of(w))]
    scaled = [] if "scaling" in args.without else [w for w in workloads if w.name in SCALING]
    rows = time_all(args, [w for w in workloads if w.op != "loop"])
    rows += [time_loop(args, w) for w in workloads if w.op == "loop"]
    run = report.Run(describe(args), rows, [r for w in scaled for r in time_scaling(args, w)])

    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "bench.json").write_text(json.dumps(run, default=vars, indent=1))
    print(report.markdown(run))
    if not args.names and not args.without:
        report.update_docs(run, HERE.parent / "docs")
    return 1 if report.disagreements(run.rows) else 0


if __name__ == "__main__":
    sys.exit(main())
