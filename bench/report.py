"""From the figures of a run to the targets' verdicts, the tables and the chart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure
from sides import Figures

SAMPLERS = ("grid_sample", "affine_sample", "flow_sample")
PEERS = ("eager", "compile", "opencv")
BEGIN, END = "<!-- ./run bench writes from here -->", "<!-- to here -->"


@dataclass
class Row:
    """One pass of one workload."""

    workload: str
    op: str
    pass_name: str
    sides: dict[str, Figures]

    @property
    def label(self) -> str:
        return self.workload + (" + backward" if self.pass_name == "backward" else "")

    def ratio(self, peer: str, side: str = "fused") -> float:
        return self.sides[peer]["ms"] / self.sides[side]["ms"] if {peer, side} <= self.sides.keys() else math.nan

    def against_fastest(self) -> float:
        return min(self.ratio(peer) for peer in PEERS if peer in self.sides)

    def megabytes(self, side: str, held_by: str = "fused") -> float:
        return (self.sides[side]["peak_bytes"] + self.sides[held_by]["held_bytes"]) / 1e6

    def tolerances(self) -> Figures:
        # On noise, theta's gradient is a sum that nearly cancels: one sample in 10^4 changing cells moves it by 1%.
        return {"result_error": 1e-3, "gradient_error": 0.1 if self.op == "affine_sample" else 1e-3}

    def growth(self) -> tuple[float, float]:
        """Of a scaling row: the factors in time and in memory."""
        return self.ratio("large", "small"), self.megabytes("large", "large") / self.megabytes("small", "small")


@dataclass
class Run:
    setting: str
    rows: list[Row]
    scaling: list[Row]


@dataclass
class Target:
    what: str
    bar: float
    measured: float
    at_most: bool = False

    def cells(self) -> list[str]:
        met = self.measured <= self.bar if self.at_most else self.measured >= self.bar
        bar = f"{'at most' if self.at_most else 'at least'} {self.bar:g}x"
        return [self.what, bar, f"{self.measured:.2f}x", "yes" if met else "**no**"]


def disagreements(rows: list[Row]) -> list[str]:
    return [
        f"{row.label}: {side} differs from eager: {key} is {figures[key]:.2g}, above {tolerance:g}"
        for row in rows
        for side, figures in row.sides.items()
        for key, tolerance in row.tolerances().items()
        if figures.get(key, 0) > tolerance
    ]


def sampling_targets(rows: list[Row]) -> list[Target]:
    found = []
    for form, peer, side, bar in (
        ("Sampling", "eager", "fused", 4),
        ("Sampling on one thread", "eager_1", "fused_1", 2.5),
        ("Composed sampling", "eager", "composed", 1),
    ):
        for name, words in (("forward", "forward"), ("backward", "with backward")):
            if ratios := [row.ratio(peer, side) for row in rows if row.op in SAMPLERS and row.pass_name == name]:
                what = f"{form}, {words}: geometric mean of {len(ratios)} against eager"
                found.append(Target(what, bar, math.nan if math.isnan(sum(ratios)) else geometric_mean(ratios)))
    return found


def targets(run: Run) -> list[Target]:
    """Those for which the run has figures."""
    found = sampling_targets(run.rows)
    if ops := [row for row in run.rows if row.op != "step"]:
        worst = min(ops, key=Row.against_fastest)
        found.append(Target(f"Worst op against its fastest peer (`{worst.label}`)", 1, worst.against_fastest()))
    for row in (row for row in run.rows if row.op == "step"):
        found.append(Target(f"`{row.label}` against eager", 1.5 if row.label == "step_stn" else 5, row.ratio("eager")))
        if row.label == "step_register_3d":
            ours, theirs = row.megabytes("fused"), row.megabytes("eager")
            what = f"Its peak memory ({ours:.1f} MB) over that of PyTorch's tensors ({theirs:.1f} MB)"
            found.append(Target(what, 0.5, ours / theirs, at_most=True))
    for i, (quantity, bar) in enumerate((("time", 13), ("memory", 11)) if run.scaling else ()):
        growth, label = max((row.growth()[i], row.label) for row in run.scaling)
        found.append(Target(f"Ten times the pixels: worst growth in {quantity} (`{label}`)", bar, growth, at_most=True))
    return [target for target in found if not math.isnan(target.measured)]


def table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *lines]) if lines else ""


def rounded(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def time_cells(row: Row) -> list[str]:
    times = [row.sides.get(side, {}).get("ms") for side in ("fused", "composed", *PEERS)]
    ratios = [f"{r:.2f}x" if r >= 1 else f"**{r:.2f}x**" for r in (row.ratio("eager"), row.against_fastest())]
    floor = row.sides["fused"].get("floor_ms")
    return [row.label, *map(rounded, [floor, *times]), *ratios, rounded(row.megabytes("fused"))]


def scaling_cells(row: Row) -> list[str]:
    sizes = [rounded(x) for size in ("small", "large") for x in (row.sides[size]["ms"], row.megabytes(size, size))]
    return [row.label, *sizes, *(f"{factor:.1f}x" for factor in row.growth())]


def markdown(run: Run) -> str:
    columns = ["floor", "weft", "weft composed", "eager", "torch.compile", "OpenCV", "vs eager", "vs fastest"]
    growth = ["ms", "MB", "ms at ten times the pixels", "MB", "time", "memory"]
    parts = [
        run.setting,
        *(f"**Results disagree.** {fault}." for fault in disagreements(run.rows)),
        table(["Target", "Bar", "Measured", "Met"], [target.cells() for target in targets(run)]),
        table(["Workload", *columns, "weft's peak MB"], [time_cells(row) for row in run.rows]),
        table(["Workload, enlarged past the cache", *growth], [scaling_cells(row) for row in run.scaling]),
    ]
    return "\n\n".join(part for part in parts if part)


def draw_chart(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(10, 7), layout="constrained")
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
    draw_chart(run.rows, docs / "performance.png")
    chart = "![The speed of weft relative to its peers, by workload](performance.png)"
    page.write_text(f"{before}{BEGIN}\n\n{chart}\n\n{markdown(run)}\n\n{END}{rest.partition(END)[2]}")
