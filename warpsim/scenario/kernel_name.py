"""A CUTLASS kernel's name, as its profiler or Nsight prints it, read as scenario keys."""

import re
from collections.abc import Mapping
from typing import Any

from warpsim.isa.formats import FORMATS
from warpsim.scenario.named_kernel import NamedKernel

EXAMPLE = "cutlass_tensorop_f16_s16816gemm_f16_128x128_32x5_tn_align8"
ACCUMULATORS = {"s": "f32", "h": "f16", "d": "f64", "i": "s32"}
LAYOUTS = {"t": "row", "n": "col"}
LIBRARY_RASTER = 8

_TYPE = r"(?:bf16|tf32|f16|f32|f64|e4m3|e5m2|e3m2|e2m3|e2m1|s8|u8|s32)"
_INSTRUCTION = r"(?P<im>8|16|32)(?P<in>8|16|32)(?P<ik>4|8|16|32)"
_NAME_2X = re.compile(
    rf"cutlass_(?P<cublas>\d\d_)?(?P<op>simt|tensorop|wmma_tensorop)_(?:(?P<d>{_TYPE})_)?"
    rf"(?P<accumulator>[shdi])(?:{_INSTRUCTION})?(?P<math>fastaccum|tf32|f16|bf16)?gemm(?P<relu>_relu)?"
    rf"(?:_(?P<a>{_TYPE}))?(?:_(?P<b>{_TYPE}))?_(?P<m>\d{{1,4}})x(?P<n>\d{{1,4}})"
    r"(?:_(?P<k>\d{1,4})(?:x(?P<stages>\d\d?))?)?_(?P<layouts>[tn]{2})(?:_align(?P<alignment>\d{1,3}))?"
    r"(?P<ending>\w*)"
)
_SHAPES_3X = (
    r"(?P<m>\d{1,4})x(?P<n>\d{1,4})x(?P<k>\d{1,4})_(?P<cm>\d\d?)x(?P<cn>\d\d?)x1_(?P<stages>\d\d?)_"
    r"(?P<layouts>[tn]{3})_align(?P<alignment>\d{1,3})(?P<ending>\w*)"
)
_SUMS_3X = rf"(?P<accumulator>{_TYPE})_(?P<c>{_TYPE}|void)_(?P<d>{_TYPE})"
_NAME_SM90 = re.compile(
    rf"cutlass(?P<hopper>3x)?_sm90_tensorop_(?:[shdi](?:{_INSTRUCTION}|64x\d+x\d+))?(?:tf32)?gemm_"
    rf"(?P<a>{_TYPE})_(?P<b>{_TYPE})_{_SUMS_3X}_{_SHAPES_3X}"
)
_OPERAND = rf"{_TYPE}|f[468]"
_NAME_BLACKWELL = re.compile(
    r"cutlass3x_(?P<arch>sm100|sm120)_(?:bs)?tensorop_(?:tf32)?gemm_"
    rf"(?:(?P<scale>ue8m0|ue4m3)x)?(?P<a>{_OPERAND})_(?(scale)(?P=scale)x)(?P<b>{_OPERAND})_{_SUMS_3X}_{_SHAPES_3X}"
)
_RUNTIME_TYPES = {"f8": "e4m3", "f6": "e3m2", "f4": "e2m1"}
"""Such a kernel is told its operands' types at its launch. These are the ones assumed."""
_BLOCK_SCALES = {("ue8m0", 32): "1x32", ("ue4m3", 16): "1x16"}
"""By the scales' type, and how many k share one."""
_IRREGULAR_WARPS = {
    (16, 1, "128x256x8"): (4, 2, 1),
    (8, 16, "128x32x32"): (2, 1, 1),
    (16, 8, "64x128x64"): (1, 2, 2),
}
"""(operand bits, the instruction's k, tile) -> warps along m, n and k, where CUTLASS's generator breaks its pattern."""
_HOPPER_WORDS = "stream_k|warpspecialized|cooperative|pingpong|fp8|fastaccum|epi|tma|nosmem"
_BLACKWELL_WORDS = "1sm|2sm|cooperative|pingpong|q|o|vs16|vs32|epi|tma|nosmem"
"""The parts of a name's ending that are understood."""
_THROUGH_TMA = "The epilogue is taken to store through TMA, as in a kernel whose name ends in _epi_tma."
_UNREAD = {
    r"^(void )?(maxwell|volta|turing|ampere|sm\d+_xmma|nvjet)_": "one of cuBLAS's own kernels",
    r"cutlass::gemm::|7cutlass4gemm": "a C++ type, and not a name from CUTLASS's library",
    r"cutlass3x_sm(?!90|100|120)\d+_": "for an architecture that warpsim has no model of",
    r"gemm_grouped_": "a grouped kernel, whose names are not read",
    r"spgemm_": "a sparse kernel, whose names are not read",
    r"\d+x\d+f32x": "for f32 block scales, whose names are not read",
    r"_epivs\d": "a kernel that makes block scales for D, which is not modelled",
    r"_(cvt|scl|sclzr)_": "for narrow weights, whose names are not read",
    r"_([su][24]|b1)_": "for operands under 8 bits, which only warpsim.mma takes",
    r"_([nt]\d\d){2}_": "for interleaved layouts, which are not modelled",
}
"""Names that are known, and cannot stand for keys."""


def name_in(kernel: Any) -> Any:
    """The name in `kernel: NAME` or `kernel: {name: NAME, ...}`, or None."""
    return kernel.get("name") if isinstance(kernel, Mapping) else kernel if isinstance(kernel, str) else None


def read_name(text: Any) -> NamedKernel:
    """The name may lie within what a profiler prints, such as `void cutlass::Kernel2<NAME>(T1::Params)`."""
    unmangled = re.sub(r"EEv\w*$", "", str(text).strip()).lower()
    for pattern, read, known in (
        (_NAME_2X, _read_2x, ""),
        (_NAME_SM90, _read_sm90, _HOPPER_WORDS),
        (_NAME_BLACKWELL, _read_blackwell, _BLACKWELL_WORDS),
    ):
        if match := pattern.search(unmangled):
            kernel = read(match)
            if unread := re.sub(rf"_({known})(?=_|$)", "", match["ending"]).strip("_"):
                kernel.remarks.append(f"This part of the name is not understood, and is left out: {unread}.")
            return kernel
    for mark, kind in _UNREAD.items():
        if re.search(mark, unmangled):
            raise ValueError(f"{text!r:.200} is {kind}: describe it or its like with keys, such as kernel.threadblock")
    raise ValueError(f"expected keys, or the name of a real, dense CUTLASS GEMM such as {EXAMPLE}, not {text!r:.200}")


def _read_2x(name: re.Match[str]) -> NamedKernel:
    accumulator = ACCUMULATORS[name["accumulator"]]
    a = name["a"] or accumulator
    op = {"tensorop": "mma", "wmma_tensorop": "wmma", "simt": "dp4a" if a == "s8" else "simt"}[name["op"]]
    if op == "mma" and a == "f32" and name["math"] != "tf32" and (name["math"] or not name["cublas"]):
        method = f"rounded to {name['math']}" if name["math"] else "split into three tf32 products"
        raise ValueError(f"this kernel's f32 operands are {method}, which is not modelled; s1688tf32gemm is")
    kernel = NamedKernel(_common_keys(name, op, a, name["d"] or accumulator, accumulator))
    depth = int(name["k"] or (8 if op == "simt" else 32 if op == "dp4a" else 2 * int(name["ik"] or 16)))
    tile = [int(name["m"]), int(name["n"]), depth]
    (kernel.stated if name["k"] else kernel.assumed)["kernel.threadblock"] = tile
    if name["stages"]:
        kernel.stated["kernel.stages"] = max(2, int(name["stages"]))
    else:
        kernel.remarks.append("The kernel's name gives no stages, so it has the default number.")
    if name["stages"] == "1":
        kernel.remarks.append("Single-stage loops are not modelled. Two stages give the same bits in another time.")
    if name["math"] == "fastaccum":
        kernel.stated["kernel.promote_every"] = 0
    if name["relu"]:
        kernel.remarks.append("cuBLAS turns this kernel's ReLU on only when asked, so it is left to the epilogue keys.")
    kernel.assumed |= _library_choices(op, tile, a) | {"layouts.c": "col"}
    if warps := _IRREGULAR_WARPS.get((FORMATS[a].bits, int(name["ik"] or 1), "x".join(map(str, tile)))):
        kernel.assumed["kernel.warp"] = [side // count for side, count in zip(tile, warps, strict=True)]
    return kernel


def _read_sm90(name: re.Match[str]) -> NamedKernel:
    op = "wgmma" if name["hopper"] else "mma"
    tile = [int(name[side]) for side in "mnk"]
    kernel = NamedKernel(_common_keys(name, op, name["a"], name["d"], name["accumulator"]))
    kernel.stated["kernel.threadblock"] = tile
    if name["c"] not in ("void", name["d"]):
        kernel.remarks.append(f"The name gives C the type {name['c']}. Here it has D's type, {name['d']}.")
    if op == "mma":
        kernel.assumed |= _library_choices(op, tile, name["a"])
    else:
        _read_hopper_schedule(name, kernel)
    _read_stages(name, kernel)
    return kernel


def _read_hopper_schedule(name: re.Match[str], kernel: NamedKernel) -> None:
    words = name["ending"].split("_")
    if {"cpasync", "unspecialized"} & set(words):
        raise ValueError(
            f"the schedule {name['ending']} is not modelled; "
            "_warpspecialized, _warpspecialized_cooperative and _warpspecialized_pingpong are"
        )
    if schedule := _schedule(words):
        kernel.stated["kernel.schedule"] = schedule
    else:
        kernel.assumed["kernel.schedule"] = "pingpong" if int(name["m"]) == 64 else "cooperative"
    kernel.stated["kernel.cluster"] = [int(name["cm"]), int(name["cn"])]
    if name["c"] == "void":
        kernel.stated["kernel.void_c"] = True
    if "fastaccum" in words:
        kernel.stated["kernel.promote_every"] = 0
    if "_stream_k" in name["ending"]:  # its bits depend on the order of the tiles, so it is never transposed
        kernel.stated |= {"kernel.split_k_mode": "stream_k", "kernel.swap_ab": False}
    elif name["layouts"].endswith("n"):
        kernel.remarks.append(
            "With a column-major C, warpsim runs the transposed problem, so the tile's m lies along n. CUTLASS 3 does "
            "not: for its grid and its main loop, set kernel.swap_ab to false."
        )
    if "tma" not in words:
        kernel.remarks.append(_THROUGH_TMA)


def _read_blackwell(name: re.Match[str]) -> NamedKernel:
    words = name["ending"].split("_")
    m, n, k = (int(name[side]) for side in "mnk")
    if "_stream_k" in name["ending"]:
        raise ValueError("warpsim builds no stream-K kernel for Blackwell: leave out _stream_k")
    kernel = NamedKernel({"types.c": name["d"], "types.accumulator": name["accumulator"]} | _layout_keys(name))
    _read_blackwell_operands(name, kernel)
    if name["arch"] == "sm100":
        blocks = 2 if "2sm" in words else 1  # the name has the tile of a pair, and the key that of one block
        kernel.stated |= {"kernel.op": "tcgen05", "kernel.cta_group": blocks, "kernel.threadblock": [m // blocks, n, k]}
    else:
        kernel.stated |= {"kernel.op": "mma", "kernel.threadblock": [m, n, k], "kernel.swap_ab": False}
        kernel.stated["kernel.schedule"] = _schedule(words)
    if int(name["cm"]):
        kernel.stated["kernel.cluster"] = [int(name["cm"]), int(name["cn"])]
    else:
        kernel.remarks.append("The name's cluster of 0x0 is chosen at the launch: kernel.cluster sets it.")
    _read_stages(name, kernel)
    kernel.remarks.append("Whatever the name says, C is void if beta is 0, and otherwise has D's type.")
    if "nosmem" in words:
        kernel.remarks.append(_THROUGH_TMA)
    return kernel


def _read_blackwell_operands(name: re.Match[str], kernel: NamedKernel) -> None:
    for matrix in "ab":
        if name[matrix] not in _RUNTIME_TYPES:
            kernel.stated[f"types.{matrix}"] = name[matrix]
        elif matrix == "a" or name["b"] != name["a"]:  # otherwise B follows A
            kernel.assumed[f"types.{matrix}"] = _RUNTIME_TYPES[name[matrix]]
    if not name["scale"]:
        return
    words = name["ending"].split("_")
    if "q" in words and {name["a"], name["b"]} <= {"e2m1", "f4"}:
        raise ValueError("this kernel pads each fp4 to a byte, which is not modelled; those with _o_vs32 are")
    depth = 16 if "vs16" in words else 32
    if not (kind := _BLOCK_SCALES.get((name["scale"], depth))):
        raise ValueError(
            f"{name['scale']} scales for each {depth} of k are not modelled; ue8m0 for 32 and ue4m3 for 16 are"
        )
    kernel.stated |= {"scales.a": kind, "scales.b": kind}


def _schedule(words: list[str]) -> str | None:
    persistent = next((word for word in words if word in ("cooperative", "pingpong")), None)
    return persistent or ("nonpersistent" if "warpspecialized" in words else None)


def _read_stages(name: re.Match[str], kernel: NamedKernel) -> None:
    if stages := int(name["stages"]):
        kernel.stated["kernel.stages"] = stages
    else:
        kernel.remarks.append("The name's 0 stages stand for as many as fit in shared memory.")


def _layout_keys(name: re.Match[str]) -> dict[str, str]:
    return {f"layouts.{matrix}": LAYOUTS[letter] for matrix, letter in zip("abc", name["layouts"], strict=False)}


def _common_keys(name: re.Match[str], op: str, a: str, d: str, accumulator: str) -> dict[str, Any]:
    if FORMATS[a].bits != FORMATS[name["b"] or a].bits:
        raise ValueError(f"this kernel multiplies {a} by {name['b']}, and operands of mixed widths are not modelled")
    keys = {"kernel.op": op, "types.a": a, "types.b": name["b"] or a, "types.c": d, "types.accumulator": accumulator}
    sizes: dict[str, Any] = {}
    if name["im"]:
        sizes["kernel.instruction"] = [int(name[side]) for side in ("im", "in", "ik")]
    if name["alignment"] and op != "dp4a":  # whose names say 1, though it loads four bytes at a time
        sizes["kernel.alignment"] = int(name["alignment"])
    return keys | _layout_keys(name) | sizes


def _library_choices(op: str, tile: list[int], a: str) -> dict[str, Any]:
    """The warps and the block order that CUTLASS's kernel generator gives a tile: it halves the longer side."""
    m, n, k = tile
    if op in ("simt", "dp4a"):
        warps = min(8, max(2, m * n // (32 * 64)))
    else:
        least, most = (16 * 16, 32 * 64) if a == "f64" or op == "wmma" else (32 * 32, 64 * 64)
        warps = max(min(4, m * n // least), m * n // most)
    for _ in range(warps.bit_length() - 1):
        m, n = (m // 2, n) if (m, tile[1]) >= (n, tile[0]) else (m, n // 2)
    return {"kernel.warp": [m, n, k], "kernel.raster": LIBRARY_RASTER}
