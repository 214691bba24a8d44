"""Simulates every recording, and rewrites the manual's tables of errors and the figures that reports quote."""

import argparse
import re
from pathlib import Path

import pandas as pd

from benchmarks import published
from benchmarks.accuracy import tables
from benchmarks.accuracy.predictions import NEVER_FITTED, all_cases, peers, predictions
from warpsim.analysis.accuracy import publish

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/accuracy.md"
DETAILS = ROOT / "docs/internals/fitting.md"


def rewrite(blocks: dict[str, str]) -> None:
    for page in (PAGE, DETAILS):
        text = page.read_text(encoding="utf-8")
        for name, block in blocks.items():
            text = re.sub(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", rf"\g<1>{block}\n\g<2>", text)
        page.write_text(text, encoding="utf-8")


def write_for_reports(rows: pd.DataFrame) -> None:
    """A report quotes only recordings that had no part in fitting."""
    rows = rows[rows.set.isin(NEVER_FITTED)]
    groups = rows.groupby([rows.set.str[:4].str.lower(), "quoted as", "timing"])
    errors = {
        " ".join(key): {name: round(value, 4) for name, value in tables.summary(part).items()} for key, part in groups
    }
    publish(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--predictions", type=Path, default=ROOT / "out/accuracy.jsonl", help="where they are kept")
    parser.add_argument("--resume", action="store_true", help="keep those that are already there")
    parser.add_argument("--published", type=Path, help="a CSV file of other GPUs' timings; see published.py")
    parser.add_argument("--max-cycles", type=float, default=float("inf"), help="time no longer GEMM in detail")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    args.predictions.parent.mkdir(exist_ok=True)
    args.predictions.open("a" if args.resume else "w").close()
    cases = all_cases()
    rows = predictions(cases, args.max_cycles, args.predictions, args.jobs)
    detailed = rows[rows.timing == "detailed"]
    made = {
        "sets": tables.by_set(rows),
        "families": tables.by("family", rows),
        "kinds": tables.by("kind", rows),
        "counters": tables.counters(detailed),
        "peers": tables.beside_peers(rows[rows.timing == "fast"], peers(cases)),
        "worst": tables.worst(tables.main_set(detailed), cases),
    }
    if args.published:
        made["published"] = tables.other_gpus(published.summary(published.predict(pd.read_csv(args.published))))
    blocks = {name: tables.markdown(table) for name, table in made.items()}
    rewrite(blocks | {"fast": tables.fast_against_detailed(rows)})
    tables.draw(rows.drop_duplicates("number", keep="last"), PAGE.with_suffix(".png"))
    write_for_reports(rows)
    print(blocks["sets"])


if __name__ == "__main__":
    main()
