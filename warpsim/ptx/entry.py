"""Which of a module's kernels is meant, and whether the GPU and the launch suit it."""

import math
from dataclasses import replace

from warpsim.errors import LaunchError, suggestion
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import MAX_GRID, MAX_THREADS, Grid, as_grid
from warpsim.hardware.tensor_cores import same_family
from warpsim.program.scalars import MAX_CLUSTER
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.ptx.mangling import plain_name
from warpsim.ptx.syntax import Function, Module, PtxError

MAX_BLOCK = (1024, 1024, 64)


def find_entry(module: Module, name: str | None) -> Function:
    """By its name in the PTX, or by the name that C++ mangled."""
    entries = {f.name: f for f in module.functions.values() if f.is_entry and f.body}
    if not entries:
        raise PtxError("the PTX has no kernel: there is no .entry")
    found = [f for f in entries.values() if name is None or f"{len(name)}{name}" in f.name]
    if name in entries or len(found) == 1:
        return entries[name] if name in entries else found[0]
    if name is None or found:
        raise LaunchError(f"entry must name one of the PTX's kernels: {', '.join(f.name for f in found)}")
    raise LaunchError(f"the PTX has no kernel {name}; {suggestion(name, entries)}")


def check_target(target: str, gpu: Gpu) -> None:
    number = "".join(filter(str.isdecimal, target))[:4]
    if not number:
        raise PtxError("the PTX needs a .target, such as sm_80")
    wanted, own = int(number), gpu.compute_capability
    if not {"a": wanted == own, "f": wanted <= own and same_family(wanted, own)}.get(target[-1], wanted <= own):
        raise LaunchError(
            f"the PTX is for {target}, and {gpu.name} is sm_{gpu.compute_capability}: compile it for that"
        )


def in_blocks(grid: Grid, function: Function) -> Grid:
    """With .blocksareclusters, a launch counts clusters."""
    if "blocksareclusters" not in function.directives:
        return grid
    cluster = as_grid(function.directives.get("reqnctapercluster") or [1])
    return as_grid([count * side for count, side in zip(grid, cluster, strict=True)])


def checked_geometry(geometry: Geometry, grid: Grid, function: Function, gpu: Gpu) -> Geometry:
    """With the cluster that the kernel requires, if it does."""
    stated = {name: as_grid(sizes) for name, sizes in function.directives.items()}
    grid = in_blocks(grid, function)
    largest = min(MAX_CLUSTER, stated.get("maxclusterrank", [MAX_CLUSTER])[0])
    block = geometry.block
    cluster = stated.get("reqnctapercluster", geometry.cluster)
    most = min(MAX_THREADS, math.prod(stated.get("maxntid", MAX_BLOCK)))
    rules = {
        f"a block of {stated.get('reqntid')}": stated.get("reqntid", block) == block,
        f"a block of {most} threads at most": geometry.threads <= most,
        f"a block within {MAX_BLOCK}": all(size <= limit for size, limit in zip(block, MAX_BLOCK, strict=True)),
        f"a grid within {MAX_GRID}": all(size <= limit for size, limit in zip(grid, MAX_GRID, strict=True)),
        f"a cluster of {cluster}": geometry.cluster in (cluster, (1, 1, 1)),
        f"a cluster of 1 to {largest} blocks": 1 <= math.prod(cluster) <= largest,
        "a GPU that has clusters": math.prod(cluster) == 1 or gpu.cluster is not None,
        f"a grid of whole {cluster} clusters": all(g % max(c, 1) == 0 for g, c in zip(grid, cluster, strict=True)),
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        launched = f"is launched with a grid of {grid} and a block of {block}"
        raise LaunchError(f"{plain_name(function.name)} needs {' and '.join(broken)}, and {launched}")
    return replace(geometry, cluster=cluster)
