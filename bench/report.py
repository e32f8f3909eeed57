"""From the figures of a run to its tables and the chart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure
from sides import Figures
from timing import Workload

SAMPLERS = ("grid_sample", "affine_sample", "flow_sample")
PASSES = ("forward", "backward")
PEERS = ("eager", "compile", "opencv")
MODEL_PEERS = ("eager", "channels_last", "compile", "onnx", "jax")
BEGIN, END = "<!-- ./run bench writes from here -->", "<!-- to here -->"


@dataclass
class Row:
    """One pass of one workload."""

    source: Workload
    pass_name: str
    sides: dict[str, Figures]

    @property
    def workload(self) -> str:
        return self.source.name

    @property
    def op(self) -> str:
        return self.source.op

    @property
    def label(self) -> str:
        return self.workload + (" + backward" if self.pass_name == "backward" else "")

    @property
    def has_peer(self) -> bool:
        return "versus" not in self.source.options

    @property
    def judge(self) -> str:
        """The side whose results the others must match."""
        return "opencv" if self.op == "camera" else "eager"

    def ratio(self, peer: str, side: str = "fused") -> float:
        return self.sides[peer]["ms"] / self.sides[side]["ms"] if {peer, side} <= self.sides.keys() else math.nan

    def against_fastest(self, side: str = "fused") -> float:
        return min(self.ratio(peer, side) for peer in (*PEERS, *MODEL_PEERS) if peer in self.sides)

    def megabytes(self, side: str, held_by: str = "fused") -> float:
        return (self.sides[side]["peak_bytes"] + self.sides[held_by]["held_bytes"]) / 1e6

    def tolerances(self) -> Figures:
        # On noise, theta's gradient is a sum that nearly cancels: one sample in 10^4 changing cells moves it by 1%.
        # Behind batch norm, the few ReLUs that rounding flips move even PyTorch's own gradients by up to 1.4%.
        has_batch_norm = self.workload in ("unet", "small_resnet")
        gradient = 0.1 if self.op == "affine_sample" else 0.03 if has_batch_norm else 1e-3
        # OpenCV blends bytes in fixed point.
        return {"result_error": 1e-2 if self.op == "camera" else 1e-3, "gradient_error": gradient}

    def growth(self) -> tuple[float, float]:
        """Of a scaling row: the factors in time and in memory."""
        return self.ratio("large", "small"), self.megabytes("large", "large") / self.megabytes("small", "small")


@dataclass
class Run:
    setting: str
    rows: list[Row]
    scaling: list[Row]


def disagreements(rows: list[Row]) -> list[str]:
    return [
        f"{row.label}: {side} differs from {row.judge}: {key} is {figures[key]:.2g}, above {tolerance:g}"
        for row in rows
        for side, figures in row.sides.items()
        for key, tolerance in row.tolerances().items()
        if figures.get(key, 0) > tolerance
    ]


def summary_cells(rows: list[Row]) -> list[list[str]]:
    """Geometric means over the sampling workloads, for the pairs of sides that the run has."""
    lines = []
    for what, slower, faster in (
        ("eager over fused", "eager", "fused"),
        ("eager over fused, on one thread", "eager_1", "fused_1"),
        ("eager over composed", "eager", "composed"),
        ("composed over fused", "composed", "fused"),
        ("the lesson's composite over fused", "lesson", "fused"),
    ):
        timed = [row for row in rows if row.op in SAMPLERS and row.has_peer and {slower, faster} <= row.sides.keys()]
        ratios = [[row.ratio(slower, faster) for row in timed if row.pass_name == name] for name in PASSES]
        if timed:
            lines.append([what, str(len(ratios[0])), *(f"{geometric_mean(each):.2f}x" for each in ratios)])
    return lines


def table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *lines]) if lines else ""


def rounded(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def ratio_cell(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio >= 1 else f"**{ratio:.2f}x**"


def time_cells(row: Row) -> list[str]:
    times = [row.sides.get(side, {}).get("ms") for side in ("fused", "composed", "lesson", *PEERS)]
    ratios = [ratio_cell(row.ratio("eager")), ratio_cell(row.against_fastest())]
    floor = row.sides["fused"].get("floor_ms")
    peaks = [row.megabytes("fused"), row.megabytes("eager") if "peak_bytes" in row.sides["eager"] else None]
    return [row.label, *map(rounded, [floor, *times]), *ratios, *map(rounded, peaks)]


def formula_cells(rows: list[Row]) -> list[list[str]]:
    """A line for each formula, with both its passes, and then the geometric means."""
    passes = [[row for row in rows if row.op == "formula" and row.pass_name == name] for name in PASSES]

    def cells(row: Row) -> list[str]:
        times = [rounded(row.sides.get(side, {}).get("ms")) for side in ("fused", "eager", "compile")]
        return [*times, ratio_cell(row.against_fastest())]

    lines = [[first.workload, *cells(first), *cells(second)] for first, second in zip(*passes, strict=True)]
    if len(lines) > 1:
        forward, backward = (ratio_cell(geometric_mean(row.against_fastest() for row in each)) for each in passes)
        lines.append(["geometric mean", "", "", "", forward, "", "", "", backward])
    return lines


def model_cells(rows: list[Row]) -> list[list[str]]:
    forms = ("fused", "layers")
    timed = (*forms, "bf16", *MODEL_PEERS)

    def cells(row: Row) -> list[str]:
        times = [rounded(row.sides.get(side, {}).get("ms")) for side in timed]
        peaks = [rounded(row.megabytes(side)) for side in ("fused", "eager")]
        return [row.workload, *times, *(ratio_cell(row.against_fastest(form)) for form in forms), *peaks]

    lines = [cells(row) for row in rows]
    if len(lines) > 1:
        means = [ratio_cell(geometric_mean(row.against_fastest(form) for row in rows)) for form in forms]
        lines.append(["geometric mean", *[""] * len(timed), *means, "", ""])
    return lines


def loop_cells(row: Row) -> list[str]:
    own, peer = row.sides["fused"], row.sides.get("eager")
    cells = [row.workload]
    for key in ("first_ms", "ms"):
        cells += [rounded(own[key]), *([rounded(peer[key]), ratio_cell(peer[key] / own[key])] if peer else ["", ""])]
    return [*cells, *(rounded(side["resident_bytes"] / 1e6) if side else "" for side in (own, peer))]


def sweep_cells(rows: list[Row]) -> list[list[str]]:
    def cells(name: str, members: list[Row]) -> list[str]:
        worst, mean = min(members, key=Row.against_fastest), geometric_mean(map(Row.against_fastest, members))
        return [name, str(len(members)), ratio_cell(mean), ratio_cell(worst.against_fastest()), worst.workload]

    families = dict.fromkeys(row.source.origin for row in rows)
    lines = [cells(family, [row for row in rows if row.source.origin == family]) for family in families]
    return [*lines, cells("all", rows)] if len(lines) > 1 else lines


def camera_cells(rows: list[Row]) -> list[list[str]]:
    """A line for each task and mode, with a cell for each kind of frame."""
    lines: dict[str, list[str]] = {}
    for row in rows:
        cell = f"{rounded(row.sides['fused']['ms'])} ({ratio_cell(row.ratio('opencv'))})"
        cells = lines.setdefault(f"{row.source.origin}, {row.source.options['mode']}", [""] * 4)
        cells[2 * (row.source.options["dtype"] == "f32") + (row.source.options["frames"][3] > 1)] = cell
    if len(single := [row.ratio("opencv") for row in rows if row.workload != "blob"]) > 1:
        lines["geometric mean, without blob"] = ["", "", "", ratio_cell(geometric_mean(single))]
    return [[name, *cells] for name, cells in lines.items()]


def own_cells(rows: list[Row]) -> list[list[str]]:
    times = {(row.workload, row.pass_name): row.sides["fused"]["ms"] for row in rows}

    def cells(row: Row) -> list[str]:
        versus = row.source.options["versus"]
        other = times.get((versus, row.pass_name))
        factor = f"{row.sides['fused']['ms'] / other:.1f}x" if other else ""
        return [
            row.label,
            *(rounded(row.sides.get(side, {}).get("ms")) for side in ("fused", "composed")),
            factor,
            versus,
        ]

    return [cells(row) for row in rows if not row.has_peer]


def with_op(rows: list[Row], op: str) -> list[Row]:
    return [row for row in rows if row.op == op]


def scaling_cells(row: Row) -> list[str]:
    sizes = [rounded(x) for size in ("small", "large") for x in (row.sides[size]["ms"], row.megabytes(size, size))]
    return [row.label, *sizes, *(f"{factor:.1f}x" for factor in row.growth())]


def markdown(run: Run) -> str:
    columns = ["floor", "fused", "composed", "lesson", "eager", "torch.compile", "OpenCV", "vs eager", "vs fastest"]
    growth = ["ms", "MB", "ms at ten times the pixels", "MB", "time", "memory"]
    peers = ["eager", "torch.compile", "vs fastest"]
    layouts = ["by hand", "layers", "in bf16", "eager", "channels_last", "torch.compile", "ONNX Runtime", "JAX"]
    layouts += ["by hand vs fastest", "layers vs fastest"]
    ops = [row for row in run.rows if row.has_peer and row.op not in ("formula", "model", "loop", "plain", "camera")]
    frames = ["Camera frames, and vs OpenCV", "grey u8", "colour u8", "grey f32", "colour f32"]
    loops = [
        "Recurrence",
        "first call",
        "eager",
        "vs eager",
        "later calls",
        "eager",
        "vs eager",
        "resident MB",
        "eager's",
    ]
    parts = [
        run.setting,
        *(f"**Results disagree.** {fault}." for fault in disagreements(run.rows)),
        table(["Sampling time, by geometric mean", "Workloads", "Forward", "With backward"], summary_cells(run.rows)),
        table(["Workload", *columns, "peak MB", "eager's"], [time_cells(row) for row in ops]),
        table(frames, camera_cells(with_op(run.rows, "camera"))),
        table(["Samplers that PyTorch lacks", "fused", "composed", "times as long", "as"], own_cells(run.rows)),
        table(["A user's formula", "forward", *peers, "with backward", *peers], formula_cells(run.rows)),
        table(["Model", *layouts, "peak MB", "eager's"], model_cells(with_op(run.rows, "model"))),
        table(loops, [loop_cells(row) for row in with_op(run.rows, "loop")]),
        table(["Plain ops", "count", "vs eager", "at worst", "which is"], sweep_cells(with_op(run.rows, "plain"))),
        table(["Workload, enlarged past the cache", *growth], [scaling_cells(row) for row in run.scaling]),
    ]
    return "\n\n".join(part for part in parts if part)


def draw_chart(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(10, 9), layout="constrained")
    names = list(dict.fromkeys(row.workload for row in rows))
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, title in zip(panels, ("Forward", "With backward, or a whole step"), strict=True):
        shown = [row for row in rows if (row.pass_name == "forward") == (title == "Forward")]
        places = [names.index(row.workload) for row in shown]
        ratios = [row.against_fastest() for row in shown]
        colours = ["#2a6fb0" if ratio >= 1 else "#c8502d" for ratio in ratios]
        axes.barh(places, [r - 1 for r in ratios], 0.6, left=1, color=colours, label="against the fastest peer")
        axes.plot([row.ratio("eager") for row in shown], places, "k.", label="against PyTorch eager")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set(title=title, xlabel="the peer's time over weft's", axisbelow=True)
        axes.grid(axis="x", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    panels[0].legend(loc="lower right")
    figure.savefig(path, dpi=100)


def update_docs(run: Run, docs: Path) -> None:
    page = docs / "performance.md"
    before, _, rest = page.read_text().partition(BEGIN)
    if END not in rest:
        raise SystemExit(f"bench: expected the lines {BEGIN} and {END} in {page}")
    draw_chart(
        [row for row in run.rows if row.has_peer and row.op not in ("loop", "plain", "camera")],
        docs / "performance.png",
    )
    chart = "![The speed of weft relative to its peers, by workload](performance.png)"
    page.write_text(f"{before}{BEGIN}\n\n{chart}\n\n{markdown(run)}\n\n{END}{rest.partition(END)[2]}")
