"""Who holds what: an atom's fragments, a warp's accumulators, an epilogue's iterations, and one element's way to D."""

from collections.abc import Iterator

import numpy as np

from warpsim.analysis.element_path import ElementPath
from warpsim.analysis.holders import Holders, atom_holders
from warpsim.analysis.iterations import Iterations
from warpsim.analysis.wording import counted, element_name, ranges
from warpsim.isa.atoms import WARP_SIZE, Atom
from warpsim.kernels.gemm import tile_of
from warpsim.kernels.universal.cores.wmma_fragments import WmmaAccumulator
from warpsim.views.gallery import deferred
from warpsim.views.page import Facts, Page, Paragraph, Picture, Table

MOST_RUNS = 8
STAGING = "The staging tile: value V of lane T's fragment"
KEY = "T5 V2-3 is values 2 and 3 of lane 5, counted from the lowest bits of its first register."


def atom_page(atom: Atom) -> Page:
    page: Page = [Paragraph(atom.ptx, "strong"), Paragraph(" ".join([KEY, *atom_remarks(atom)]))]
    for title, holders in atom_holders(atom).items():
        page.append(_grid(title, holders))
    return [*page, Picture("fragments", deferred("fragments", "plot_atom", atom))]


def atom_remarks(atom: Atom) -> Iterator[str]:
    if atom.threads == 1:
        yield "Each lane has a product of its own."
    elif atom.copies > 1:
        yield f"This is one of {atom.copies} products: number q has these lanes plus {atom.lanes(0, 1)}q."
    if atom.op == "wgmma":
        yield "T counts the warpgroup's 128 threads. B is in shared memory, and A may be."
    if atom.op == "tcgen05":
        yield "T counts the lanes of tensor memory, on into a pair's second block, and V its columns."
    if atom.sparsity:
        yield f"A is sparse, {atom.sparsity}: a nibble of metadata says where the kept half of each chunk lies along k."
    if atom.selectors > 1:
        yield f"Selector s, up to {atom.selectors - 1}, takes it from these lanes plus s x {4 // atom.selectors}."
    yield f"The layouts come from {atom.layout_source}."


def accumulator_page(grid: WmmaAccumulator) -> Page:
    m, n, k = grid.atom.shape
    cells = grid.cells()
    summary = (
        f"A warp's {grid.warp.m} x {grid.warp.n} tile of {grid.atom.c} is {counted(len(cells), 'fragment')} "
        f"of {m} x {n}: {grid.blocks_y} down (y) and {grid.blocks_x} across (x). Each step of {k} along k takes one "
        "instruction for each, which multiplies A's fragment y by B's fragment x."
    )
    numbers = {cell: number for number, cell in enumerate(cells)}
    rows = [
        [*map(str, (turn, x, y, numbers[y, x])), f"{y * m}-{y * m + m - 1}", f"{x * n}-{x * n + n - 1}"]
        for turn, (y, x) in enumerate(grid.order())
    ]
    return [
        Paragraph(f"WmmaAccumulator of {grid.atom.ptx}", "strong"),
        Paragraph(summary),
        Table(("Instruction", "x", "y", "Fragment", "Rows", "Columns"), ">>>><<", rows),
        Picture("accumulators", deferred("fragments", "plot_accumulator", grid)),
    ]


def epilogue_page(epilogue: Iterations) -> Page:
    rows, columns = epilogue.tile.shape
    count, slots = epilogue.gather.shape
    summary = (
        f"A {rows} x {columns} tile of {epilogue.element} leaves in {counted(count, 'iteration')}. Each gathers "
        f"{counted(slots, epilogue.unit)} in every lane, and stores them to a staging tile in shared memory."
    )
    table = [
        [str(number), *(ranges(np.unique(side)) for side in np.nonzero(epilogue.tile == number)), ranges(gathered)]
        for number, gathered in enumerate(epilogue.gather)
    ]
    return [
        Paragraph(epilogue.name, "strong"),
        Paragraph(f"{summary} {epilogue.remark}"),
        Table(("Iteration", "Rows", "Columns", f"The {epilogue.unit}s, slot by slot"), "><<<", table),
        _grid(STAGING, epilogue.staging),
        Picture("epilogue", deferred("fragments", "plot_epilogue", epilogue)),
    ]


def grid_title(title: str, holders: Holders, most: int) -> str:
    last, columns = holders.runs(most)[0][-1], holders.lane.shape[1]
    shown = last.column + last.length
    title += f"; the first {shown} of {columns} columns" if shown < columns else ""
    return title + (f"; the first of each element's {holders.copies} holders" if holders.copies > 1 else "")


def _grid(title: str, holders: Holders) -> Table:
    runs = holders.runs(MOST_RUNS)
    header = ["", *(f"{run.column}" + (f"-{run.column + run.length - 1}" if run.length > 1 else "") for run in runs[0])]
    rows = [[str(number), *(run.label for run in row)] for number, row in enumerate(runs)]
    return Table(header, ">" + "<" * len(runs[0]), rows, grid_title(title, holders, MOST_RUNS))


def element_page(path: ElementPath) -> Page:
    kernel = path._kernel
    row, column = path._place
    tile, per_register = tile_of(kernel), kernel.gemm.accumulator.per_register
    half = f", {('low', 'high')[path.accumulator % 2]} half" if per_register > 1 else ""
    turn = f", after {counted(path.turn, 'other tile')}" if path.turn else ""
    slices = ". It has the last slice of k" if (kernel.scenario.kernel.split_k or 1) > 1 else ""
    cause = "the operands are swapped" if kernel.scenario.kernel.swap_ab else "C is column-major"
    transposed = f", which is transposed since {cause}" if kernel.gemm.transposed else ""
    held = np.nonzero(path._routes.thread == path.warp * WARP_SIZE + path.lane)
    storer = "TMA" if path.storing_lane is None else f"lane {path.storing_lane} of warp {path.storing_warp}"
    parallel = kernel.scenario.kernel.split_k_mode == "parallel"
    rows = [
        ("Block", f"{path.block}{turn}, at ({row}, {column}) of its {tile.m} x {tile.n} tile{transposed}{slices}"),
        *([("Summed in", "tensor memory, at lane {}, column {}".format(*path.cell))] if path.cell else []),
        ("Lane", f"holds {_numbered('row', held[0])} of {_numbered('column', held[1])} of that tile"),
        ("Register", f"accumulator {path.accumulator} of {len(held[0])}: r{path.register} in the listing{half}"),
        ("Epilogue", f"iteration {path.iteration} of {path._routes.iteration.max() + 1}, fragment slot {path.slot}"),
        ("Shared", f"byte {path.shared_address:#x}, in bank {path.bank}"),
        ("Stored by", storer + (", to the workspace that a second launch adds up" if parallel else "")),
    ]
    verb = "read out of tensor memory" if path.cell else "computed"
    return [
        Paragraph(f"{element_name(path.index)} is {verb} by lane {path.lane} of warp {path.warp}.", "strong"),
        Facts(rows),
        Picture("element", deferred("element", "plot_element", path)),
    ]


def _numbered(noun: str, numbers: np.ndarray) -> str:
    """As "row 4" or "rows 0-7, 16"."""
    distinct = np.unique(numbers)
    return f"{noun}{'s' if len(distinct) > 1 else ''} {ranges(distinct)}"
