"""`warpsim examples`."""

import logging
import os
import shutil
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from warpsim.errors import WarpsimError, suggestion
from warpsim.files import as_path, bundled, written_whole


def examples(
    names: Annotated[list[str] | None, typer.Argument(help="Examples to print or copy.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Copy them here: all, if none is named.")] = None,
) -> None:
    """List the example scenarios, print some, or copy them to a folder. No file is overwritten."""
    known = {path.stem: path for path in sorted(bundled("scenarios").glob("*.yaml"))}
    chosen = [_find(name, known) for name in names] if names else list(known.values())
    if out:
        _copy(chosen, out)
    elif names:
        print("---\n".join(path.read_text(encoding="utf-8") for path in chosen), end="")
    else:
        width = max(map(len, known))
        print("\n".join(f"{name:{width}}  {_summary(path)}" for name, path in known.items()))
        print("\n'warpsim examples NAME' prints one, and 'warpsim examples --out DIR' copies them.")


def _find(name: str, known: dict[str, Path]) -> Path:
    stem = Path(name).name.lower().removesuffix(".yaml")
    if stem not in known:
        raise WarpsimError(f"there is no example {name!r} (a folder goes after --out); {suggestion(stem, known)}")
    return known[stem]


def _summary(example: Path) -> str:
    """The first sentence of its opening comment."""
    comment = takewhile(lambda line: line.startswith("#"), example.read_text(encoding="utf-8").splitlines())
    return " ".join(line.lstrip("# ") for line in comment).partition(". ")[0].rstrip(".")


def _copy(examples: list[Path], folder: Path) -> None:
    """An example with PTX takes the kernels with it."""
    root = bundled("scenarios")
    has_ptx = any("\nptx:" in path.read_text(encoding="utf-8") for path in examples)
    for example in [*examples, *(sorted((root / "kernels").iterdir()) if has_ptx else ())]:
        target = as_path(folder) / example.relative_to(root)
        if os.path.lexists(target):
            logging.getLogger("warpsim").warning("Kept %s, which is there already.", target)
            continue
        with written_whole(target) as draft:
            shutil.copyfile(example, draft)
        print(target)
