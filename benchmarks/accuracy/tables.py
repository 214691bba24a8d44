"""The tables and the picture of docs/accuracy.md and docs/internals/fitting.md."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.accuracy.predictions import COUNTERS, FITTED, GEMM_SETS, HELD_OUT, OTHER_SETS, Case, simulate

DISTINCT = 1.05  # two kernels count as a pair to rank if their times differ by more than this
WORST_CASES = 8


def markdown(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.1%}" if isinstance(value, float) else str(value)

    rows = [table.columns, ["---"] * len(table.columns), *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)


def main_set(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.set.isin([FITTED, HELD_OUT])]


def summary(rows: pd.DataFrame) -> dict[str, float]:
    errors = rows.error.abs()
    return {"cases": len(rows), "mean": errors.mean(), "p90": errors.quantile(0.9), "bias": rows.error.mean()}


def pairs_in_order(rows: pd.DataFrame) -> float:
    """Of kernels of one family on one problem, the share that are ranked as the GPU ranks them."""
    groups = rows[rows.kind.str.startswith("common")].groupby(["kind", "family"])
    pairs = (pair for _, group in groups for pair in combinations(group.sort_values("measured").itertuples(), 2))
    ranked = [fast.cycles < slow.cycles for fast, slow in pairs if slow.measured > DISTINCT * fast.measured]
    return np.mean(ranked) if ranked else np.nan


def by_set(rows: pd.DataFrame) -> pd.DataFrame:
    sets = {"H100, all 67 kernels": main_set(rows)} | {name: rows[rows.set == name] for name in GEMM_SETS + OTHER_SETS}
    return pd.DataFrame(
        {"Recordings": name, "Timing": timing}
        | dict(zip(("Cases", "Mean error", "90th percentile", "Bias"), summary(part).values(), strict=True))
        | {"Mean in seconds": part["error in seconds"].abs().mean(), "Pairs in order": pairs_in_order(part)}
        for name, members in sets.items()
        for timing, part in members.groupby("timing")
    )


def by(column: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Mean errors. The bias and the separate sets are from fast timing."""
    table = []
    for name, part in rows[rows.set.isin(GEMM_SETS)].groupby(column):
        main, fast = main_set(part), part[part.timing == "fast"]
        table.append(
            {column.title(): f"`{name}`", "Cases": main.number.nunique(), "Bias": main_set(fast).error.mean()}
            | {timing.title(): group.error.abs().mean() for timing, group in main.groupby("timing")}
            | {label: fast[fast.set == label].error.abs().mean() for label in GEMM_SETS[1:]}
        )
    return pd.DataFrame(table)


def counters(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.dropna(subset="top stall")
    return pd.DataFrame(
        {"Family": name}
        | {label[0].upper() + label[1:]: part[label].abs().median() for label in COUNTERS}
        | {"Top stall": part["top stall"].mean()}
        for name, part in [("All", rows), *((f"`{name}`", part) for name, part in rows.groupby("family"))]
    )


def beside_peers(rows: pd.DataFrame, peers: pd.DataFrame) -> pd.DataFrame:
    ours = rows.set_index("number")["error in seconds"].abs()
    return pd.DataFrame(
        {"Peer": name, "Cases": len(theirs), "Its median error": theirs.median(), "Its mean": theirs.mean()}
        | {"Our median": ours.reindex(theirs.index).median(), "Our mean": ours.reindex(theirs.index).mean()}
        for name, theirs in ((name, column.dropna().abs()) for name, column in peers.items())
    )


def worst(rows: pd.DataFrame, cases: list[Case]) -> pd.DataFrame:
    table = []
    for row in rows.loc[rows.error.abs().nlargest(WORST_CASES).index].itertuples():
        scenario = cases[row.number]["scenario"]
        kernel = scenario["kernel"]
        tile = "x".join(map(str, scenario["kernel"]["threadblock"]))
        table.append(
            {
                "Error": f"{row.error:+.0%}",
                "Kernel": f"{row.family} {scenario['types']['a']} {tile}, {kernel['stages']} stages",
                "Problem": f"{row.kind} {'x'.join(str(scenario['problem'][side]) for side in 'mnk')}",
                "Simulated bound": simulate(cases[row.number], "fast").verdict.bound,
            }
        )
    return pd.DataFrame(table)


def other_gpus(summary: pd.DataFrame) -> pd.DataFrame:
    ranks = summary["rank correlation"].map("{:.2f}".format, na_action="ignore")
    table = summary.assign(**{"rank correlation": ranks}).rename(columns=str.capitalize)
    return table.rename(columns={"Gpu": "GPU"})


def fast_against_detailed(rows: pd.DataFrame) -> str:
    cycles = main_set(rows).pivot(index="number", columns="timing", values="cycles").dropna()
    gaps = (cycles.fast / cycles.detailed - 1).abs()
    return (
        f"On the {len(gaps)} runs of the 67 kernels that were timed both ways, which are the shorter ones, the cycles "
        f"of fast timing\ndiffer from those of detailed timing by {gaps.mean():.1%} on average and "
        f"{gaps.max():.0%} at most."
    )


def draw(rows: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = {"H100": rows[~rows.set.str.startswith("H200")], "H200": rows[rows.set.str.startswith("H200")]}
    colours = {family: f"C{number}" for number, family in enumerate(sorted(set(rows.family)))}
    ends = np.array([rows.measured.min() / 1.5, rows.measured.max() * 1.5])
    for axes, (gpu, part) in zip(figure.subplots(1, 2, sharex=True, sharey=True), panels.items(), strict=True):
        axes.fill_between(ends, 0.9 * ends, 1.1 * ends, color="#d9d9d9", label="within 10%")
        for family, group in part.groupby("family"):
            axes.scatter(group.measured, group.cycles, s=7, color=colours[family], label=family, linewidths=0)
        axes.set(xscale="log", yscale="log", xlabel="Measured cycles", title=f"{gpu}: {len(part)} runs")
    figure.axes[0].set_ylabel("Predicted cycles")
    figure.axes[0].legend(markerscale=2, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
