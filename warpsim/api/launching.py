"""Running a kernel of the user's own."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from warpsim.api.modes import Timing, Values, check_choice, device_for
from warpsim.api.result import Result
from warpsim.engine.trace import Trace
from warpsim.errors import LaunchError, WarpsimError
from warpsim.hardware.catalogue import GpuSpec
from warpsim.hardware.model import Gpu
from warpsim.hardware.occupancy import Grid, Launch, as_grid
from warpsim.program.listing import listing
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.ptx.sources import as_text, path_in, read_ptx
from warpsim.runtime.arguments import HostArguments
from warpsim.runtime.kernel import Call
from warpsim.runtime.module import PtxKernel, load_module
from warpsim.runtime.replay import Replay
from warpsim.runtime.survey import MAX_GRID_WARPS, MAX_TALLIED_WARPS
from warpsim.runtime.tensor_maps import TensorMap
from warpsim.scenario.loading import gpu_of, load_scenario
from warpsim.scenario.paths import TEXT
from warpsim.scenario.ptx_arguments import arguments_of, sizes_in
from warpsim.scenario.schema import GEMM_KEYS, Scenario

MAX_INSTRUCTIONS = 50_000_000

Sizes = int | Sequence[int]


def launch(
    ptx: str | bytes | os.PathLike[str],
    grid: Sizes,
    block: Sizes,
    args: Sequence[Any],
    *,
    gpu: GpuSpec = "h100",
    shared_bytes: int = 0,
    entry: str | None = None,
    registers: int | None = None,
    values: Literal["lanes"] | None = "lanes",
    timing: Timing | None = "detailed",
    cluster: Sizes | None = None,
    max_instructions: int | None = None,
    accept_races: bool | Sequence[int | str] | None = None,
) -> Result:
    """Launches a kernel, given as PTX or as the path of a .ptx or .cu file. It writes into the arrays in `args`.

    `args` has NumPy arrays or CPU tensors, numbers, `TensorMap`s, None for a null pointer, and tuples of these for
    structs. With `values=None` the arrays stay as they are. `shared_bytes` is dynamic shared memory. A block that runs
    more than `max_instructions` warp instructions, by default 50 million, is reported as an endless loop.
    `accept_races` goes on past races: all, or those at the lines that it lists, such as "scan.cu:12".
    """
    check_choice("values", values, Values)
    check_choice("timing", timing, Timing)
    if not isinstance(args, list | tuple):
        raise WarpsimError(f"args is a list of the kernel's arguments, not {type(args).__name__}")
    path = path_in(ptx)
    scenario = load_scenario(
        {"gpu": gpu, "ptx": path or TEXT, "entry": entry, "grid": grid, "block": block, "cluster": cluster}
        | {"shared_bytes": shared_bytes, "registers": registers, "max_instructions": max_instructions}
        | {"accept_races": accept_races}
    )
    model = gpu_of(scenario)
    text = read_ptx(path, model) if path else as_text(ptx)  # type: ignore[arg-type]
    return _run(scenario, model, text, {str(number): arg for number, arg in enumerate(args)}, values, timing)


def run_ptx(scenario: Scenario, matrices: Sequence[Any], values: Values | None, timing: Timing | None) -> Result:
    assert scenario.ptx
    if foreign := [key for key in GEMM_KEYS if getattr(scenario, key) != Scenario.model_fields[key].default]:
        message = "is for a GEMM that warpsim builds, and this scenario has ptx"
        raise WarpsimError("\n".join(scenario.blame(key, message) for key in foreign))
    files = scenario.data.model_dump(exclude={"seed", "distribution"}).values()
    if any(matrix is not None for matrix in (*matrices, *files)):
        raise WarpsimError("a PTX kernel has no a, b or c: name its arrays in args, or pass them to warpsim.launch")
    gpu = gpu_of(scenario)
    try:
        text = read_ptx(scenario.folder / scenario.ptx, gpu)
    except WarpsimError as error:
        raise WarpsimError(scenario.blame("ptx", str(error))) from None
    return _run(scenario, gpu, text, arguments_of(scenario, TensorMap), values, timing)


def _run(
    scenario: Scenario, gpu: Gpu, text: str, args: Mapping[str, Any], values: Values | None, timing: Timing | None
) -> Result:
    """The arrays change last, so an error leaves them as they were."""
    folder = (scenario.folder / scenario.ptx).parent if scenario.ptx and scenario.ptx != TEXT else None
    module = load_module(text, gpu, folder)
    device = device_for(scenario, gpu, timing)
    (shared_bytes,) = sizes_in(scenario, "shared_bytes", [scenario.shared_bytes or 0], least=0)
    grid = _sides(scenario, "grid")
    geometry = Geometry(_sides(scenario, "block"), _sides(scenario, "cluster"))
    kernel = module.kernel(scenario.entry, geometry, grid, scenario.registers)
    arguments = HostArguments(kernel.lowered, args, device.memory)
    launch = kernel.fit(grid, shared_bytes)
    _check_size(launch, values, timing)
    limit = scenario.max_instructions or MAX_INSTRUCTIONS
    accepted = scenario.accept_races or False
    call = Call(kernel, launch, arguments.parameters, limit, accepted)
    replay = device.run([call], bool(values))
    outputs = arguments.arrays.copy_out() if values else {}
    result = result_of(scenario, kernel, launch, values, timing, replay)
    return replace(result, notes=(*result.notes, *arguments.overruns(outputs)), outputs=outputs)


def result_of(
    scenario: Scenario,
    kernel: PtxKernel,
    launch: Launch,
    values: Values | None,
    timing: Timing | None,
    replay: Replay | None,
    name: str | None = None,
) -> Result:
    trace = replay.trace if replay else None
    return Result(
        scenario=scenario.model_copy(update={"entry": name or kernel.name, "registers": launch.registers}),
        gpu=kernel.gpu,
        family="ptx",
        launch=launch,
        values=values and "lanes",
        timing=timing,
        trace=trace,
        notes=(*scenario.notes, *kernel.notes, *(kernel.open_bits if values else ()), *_caveats(kernel, launch, trace)),
        _list_program=partial(listing, kernel.program),
        _replay=replay,
    )


def _caveats(kernel: PtxKernel, launch: Launch, trace: Trace | None) -> Iterator[str]:
    if trace and trace.sampled and launch.blocks * launch.warps > MAX_TALLIED_WARPS:
        yield "Of so many blocks, only a sample was checked to be alike. A few longer ones would be missed."
    if trace and kernel.program.waits_for_blocks and launch.blocks > 1:
        yield "The kernel polls global memory, and only its waits at locks and at grid barriers are timed in full."


def _check_size(launch: Launch, values: Values | None, timing: Timing | None) -> None:
    if (warps := launch.blocks * launch.warps) > MAX_GRID_WARPS and (values or timing == "detailed"):
        cure = "use values=None and timing='fast'" if values else "use timing='fast'"
        raise LaunchError(f"the grid has {warps} warps, and the limit is {MAX_GRID_WARPS}: {cure}")


def _sides(scenario: Scenario, key: str) -> Grid:
    if (sizes := getattr(scenario, key)) is None and key != "cluster":
        raise WarpsimError(scenario.blame("", f"a kernel needs its {key}, such as {key}: [16, 16]"))
    return as_grid(sizes_in(scenario, key, sizes or [1]))
