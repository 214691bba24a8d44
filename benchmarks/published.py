"""The models of GPUs that we could not measure, against GEMM timings that others have published.

The timings are not ours to ship, so name their CSV file. It has one kernel run in each row: gpu, kernel, dtype_a,
dtype_acc, dtype_out, layout_a, layout_b, m, n, k, cta_*, warps_*, inst_*, stages, alignment, split_k, beta and
runtime_ms. No source recorded its clock, so the order of the kernels says more than the error does. The
clocks of t4, l4, a10 and rtx2080ti were fitted to these rows, so their bias is no test of the models.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import pandas as pd

import warpsim

PCIE_V100 = {"base": "v100", "clock": {"boost_mhz": 1380}}
GPUS = {
    "RTX 2080 Ti": "rtx2080ti",
    "V100 PCIe 32GB": PCIE_V100,
    "A100 PCIe 40GB": "a100",
    "A100 (variant not stated)": "a100",
    "T4": "t4",
    "L4": "l4",
    "A10": "a10",
    "RTX 3090": "rtx3090",
    "RTX 4090": "rtx4090",
}
PROBLEM = ["m", "n", "k", "split_k"]
LEAST_KERNELS_TO_RANK = 10


def scenario(row: Any) -> dict[str, Any]:
    """cuBLAS states only its block tile, and is taken to be CUTLASS's SIMT kernel with that tile."""
    kernel = {"op": "simt" if row.inst_k == 1 else "mma", "split_k": row.split_k}
    if math.isnan(row.cta_k):
        kernel |= {"threadblock": [row.cta_m, row.cta_n, 8], "stages": 2, "raster": 8}
    else:
        tile = row.cta_m, row.cta_n, int(row.cta_k)
        warps = row.warps_m, row.warps_n, row.warps_k
        kernel |= {
            "threadblock": tile,
            "warp": [int(side // count) for side, count in zip(tile, warps, strict=True)],
            "instruction": [row.inst_m, row.inst_n, row.inst_k],
            "stages": int(row.stages),
            "alignment": int(row.alignment),
            "raster": 8 if row.kernel.startswith("cutlass") and row.gpu != "RTX 2080 Ti" else 1,  # 2.2 had none
        }
    if "fastaccum" in row.kernel:
        kernel["promote_every"] = 0
    return {
        "gpu": GPUS[row.gpu],
        "problem": {"m": row.m, "n": row.n, "k": row.k},
        "types": {"a": row.dtype_a, "b": row.dtype_a, "c": row.dtype_out, "accumulator": row.dtype_acc},
        "layouts": {"a": row.layout_a, "b": row.layout_b, "c": "col" if row.kernel.startswith("cutlass") else "row"},
        "kernel": kernel,
        "epilogue": {"beta": 0 if math.isnan(row.beta) else row.beta},
        "l2": "warm",
    }


def predicted_ms(row: Any) -> float:
    """NaN for a kernel that warpsim doesn't have, and for one source's tensor rows, which are unaccountably slow."""
    if row.gpu == "A100 (variant not stated)" and row.inst_k > 1:
        return math.nan
    try:
        return 1e3 * warpsim.run(scenario(row), values=None, timing="fast").seconds
    except warpsim.WarpsimError:
        return math.nan


def predict(timings: pd.DataFrame) -> pd.DataFrame:
    timings = timings.assign(predicted_ms=[predicted_ms(row) for row in timings.itertuples()])
    return timings.assign(error=timings.predicted_ms / timings.runtime_ms - 1)


def rank_correlation(rows: pd.DataFrame) -> float:
    """Spearman's, among the kernels of one problem, averaged over the problems."""
    groups = [group for _, group in rows.dropna(subset="error").groupby(PROBLEM) if len(group) >= LEAST_KERNELS_TO_RANK]
    return pd.Series([group.predicted_ms.rank().corr(group.runtime_ms.rank()) for group in groups], dtype=float).mean()


def summary(predictions: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "gpu": gpu,
            "rows": len(rows),
            "simulated": rows.error.count(),
            "mean error": rows.error.abs().mean(),
            "bias": rows.error.mean(),
            "rank correlation": rank_correlation(rows),
        }
        for gpu, rows in predictions.groupby("gpu")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path)
    parser.add_argument("--query", default="m > 0", help="keep these rows, such as \"gpu == 'T4' and k < 2000\"")
    parser.add_argument("--out", type=Path, help="write every row, with its prediction, to this CSV file")
    args = parser.parse_args()
    predictions = predict(pd.read_csv(args.timings).query(args.query))
    print(summary(predictions).to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    if args.out:
        predictions.to_csv(args.out, index=False)


if __name__ == "__main__":
    main()
