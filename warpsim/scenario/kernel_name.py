"""A CUTLASS kernel's name, as its profiler or Nsight prints it, read as scenario keys."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from warpsim.isa.formats import FORMATS

EXAMPLE = "cutlass_tensorop_f16_s16816gemm_f16_128x128_32x5_tn_align8"
ACCUMULATORS = {"s": "f32", "h": "f16", "d": "f64", "i": "s32"}
LAYOUTS = {"t": "row", "n": "col"}
LIBRARY_RASTER = 8

_TYPE = r"(?:bf16|tf32|f16|f32|f64|e4m3|e5m2|s8|u8|s32)"
_INSTRUCTION = r"(?P<im>8|16|32)(?P<in>8|16|32)(?P<ik>4|8|16|32)"
_NAME_2X = re.compile(
    rf"cutlass_(?P<cublas>\d\d_)?(?P<op>simt|tensorop|wmma_tensorop)_(?:(?P<d>{_TYPE})_)?"
    rf"(?P<accumulator>[shdi])(?:{_INSTRUCTION})?(?P<math>fastaccum|tf32|f16|bf16)?gemm(?P<relu>_relu)?"
    rf"(?:_(?P<a>{_TYPE}))?(?:_(?P<b>{_TYPE}))?_(?P<m>\d{{1,4}})x(?P<n>\d{{1,4}})"
    r"(?:_(?P<k>\d{1,4})(?:x(?P<stages>\d\d?))?)?_(?P<layouts>[tn]{2})(?:_align(?P<alignment>\d{1,3}))?"
    r"(?P<ending>\w*)"
)
_NAME_3X = re.compile(
    rf"cutlass(?P<hopper>3x)?_sm90_tensorop_(?:[shdi](?:{_INSTRUCTION}|64x\d+x\d+))?(?:tf32)?gemm_"
    rf"(?P<a>{_TYPE})_(?P<b>{_TYPE})_(?P<accumulator>{_TYPE})_(?P<c>{_TYPE}|void)_(?P<d>{_TYPE})_"
    r"(?P<m>\d{1,4})x(?P<n>\d{1,4})x(?P<k>\d{1,4})_(?P<cm>\d\d?)x(?P<cn>\d\d?)x1_(?P<stages>\d\d?)_"
    r"(?P<layouts>[tn]{3})_align(?P<alignment>\d{1,3})(?P<ending>\w*)"
)
_IRREGULAR_WARPS = {
    (16, 1, "128x256x8"): (4, 2, 1),
    (8, 16, "128x32x32"): (2, 1, 1),
    (16, 8, "64x128x64"): (1, 2, 2),
}
"""(operand bits, the instruction's k, tile) -> warps along m, n and k, where CUTLASS's generator breaks its pattern."""
_SCHEDULE_WORDS = {"warpspecialized", "cooperative", "pingpong", "fp8", "fastaccum", "epi", "tma", "nosmem"}
_UNREAD = {
    r"^(void )?(maxwell|volta|turing|ampere|sm\d+_xmma|nvjet)_": "one of cuBLAS's own kernels",
    r"cutlass::gemm::|7cutlass4gemm": "a C++ type, and not a name from CUTLASS's library",
    r"cutlass3x_sm1\d\d": "for Blackwell, whose names are not read",
    r"_([su][24]|b1)_": "for operands under 8 bits, which only warpsim.mma takes",
    r"_(cvt|scl|sclzr)_": "for narrow weights, whose names are not read",
    r"_([nt]\d\d){2}_": "for interleaved layouts, which are not modelled",
}
"""Names that are known, and cannot stand for keys."""


@dataclass
class NamedKernel:
    """What a name states, by dotted key, and what has to be assumed beside it."""

    stated: dict[str, Any]
    assumed: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def under(self, data: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """A scenario's keys with the name's laid beneath them, and notes on what was assumed."""
        given = data["kernel"] if isinstance(data["kernel"], Mapping) else {}
        merged = {**data, "kernel": {key: value for key, value in given.items() if key != "name"}}
        streams = "stream" in str(given.get("split_k_mode")).lower()
        outdated, used = {"warp": "threadblock" in given, "raster": streams}, []
        for dotted, value in (self.stated | self.assumed).items():
            section, key = dotted.split(".")
            own = merged.get(section) or {}
            if isinstance(own, Mapping) and key not in own and not outdated.get(key):
                merged[section] = {**own, key: value}
                if dotted in self.assumed:
                    used.append(f"{dotted} {'x'.join(map(str, value)) if isinstance(value, list) else value}")
        assumptions = [f"Assumed, since the kernel's name doesn't say: {', '.join(used)}."] if used else []
        return merged, assumptions + self.remarks

    def take_c(self) -> bool:
        """Varies a kernel whose C is void, for a beta that isn't 0. Returns whether it was one."""
        if was_void := self.stated.pop("kernel.void_c", False):
            self.remarks.append("The name's C is void, but beta is not 0. Here C has D's type.")
        return was_void

    def check_agrees(self, sections: Mapping[str, Mapping[str, Any]]) -> None:
        """The `kernel` keys may vary a named kernel, but other types or layouts are more likely a mistake."""
        for section, keys in sections.items():
            for key, value in keys.items():
                if (stated := self.stated.get(f"{section}.{key}", value)) != value:
                    raise ValueError(f"{section}.{key}: the kernel's name says {stated}, not {value}; leave one out")


def name_in(kernel: Any) -> Any:
    """The name in `kernel: NAME` or `kernel: {name: NAME, ...}`, or None."""
    return kernel.get("name") if isinstance(kernel, Mapping) else kernel if isinstance(kernel, str) else None


def read_name(text: Any) -> NamedKernel:
    """The name may lie within what a profiler prints, such as `void cutlass::Kernel2<NAME>(T1::Params)`."""
    unmangled = re.sub(r"EEv\w*$", "", str(text).strip()).lower()
    for pattern, read in (_NAME_2X, _read_2x), (_NAME_3X, _read_3x):
        if match := pattern.search(unmangled):
            kernel = read(match)
            if unread := [word for word in match["ending"].split("_") if word and word not in _SCHEDULE_WORDS]:
                kernel.remarks.append(f"This part of the name is not understood, and is left out: {'_'.join(unread)}.")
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


def _read_3x(name: re.Match[str]) -> NamedKernel:
    op, words = "wgmma" if name["hopper"] else "mma", name["ending"].split("_")
    tile = [int(name[side]) for side in "mnk"]
    kernel = NamedKernel(_common_keys(name, op, name["a"], name["d"], name["accumulator"]))
    kernel.stated |= {"kernel.threadblock": tile} | ({"kernel.stages": s} if (s := int(name["stages"])) else {})
    if name["c"] not in ("void", name["d"]):
        kernel.remarks.append(f"The name gives C the type {name['c']}. Here it has D's type, {name['d']}.")
    if op == "mma":
        kernel.assumed |= _library_choices(op, tile, name["a"])
        return kernel
    schedule = next((word for word in words if word in ("cooperative", "pingpong")), None)
    schedule = schedule or ("nonpersistent" if "warpspecialized" in words else None)
    if "stream" in words:
        raise ValueError("a stream-K name is not read: leave out _stream_k, and set kernel.split_k_mode to stream_k")
    if {"cpasync", "unspecialized"} & set(words):
        raise ValueError(
            f"the schedule {name['ending']} is not modelled; "
            "_warpspecialized, _warpspecialized_cooperative and _warpspecialized_pingpong are"
        )
    (kernel.stated if schedule else kernel.assumed)["kernel.schedule"] = schedule or (
        "pingpong" if tile[0] == 64 else "cooperative"
    )
    kernel.stated["kernel.cluster"] = [int(name["cm"]), int(name["cn"])]
    if name["c"] == "void":
        kernel.stated["kernel.void_c"] = True
    if "fastaccum" in words:
        kernel.stated["kernel.promote_every"] = 0
    if not int(name["stages"]):
        kernel.remarks.append("The name's 0 stages stand for as many as fit in shared memory.")
    if name["layouts"].endswith("n"):
        kernel.remarks.append(
            "With a column-major C, warpsim runs the transposed problem, so the tile's m lies along n. CUTLASS 3 does "
            "not: for its grid and its main loop, end the name's layouts with t."
        )
    if "tma" not in words:
        kernel.remarks.append("The epilogue is taken to store through TMA, as in a kernel whose name ends in _epi_tma.")
    return kernel


def _common_keys(name: re.Match[str], op: str, a: str, d: str, accumulator: str) -> dict[str, Any]:
    if FORMATS[a].bits != FORMATS[name["b"] or a].bits:
        raise ValueError(f"this kernel multiplies {a} by {name['b']}, and operands of mixed widths are not modelled")
    keys = {"kernel.op": op, "types.a": a, "types.b": name["b"] or a, "types.c": d, "types.accumulator": accumulator}
    keys |= {f"layouts.{matrix}": LAYOUTS[letter] for matrix, letter in zip("abc", name["layouts"], strict=False)}
    sizes: dict[str, Any] = {}
    if name["im"]:
        sizes["kernel.instruction"] = [int(name[side]) for side in ("im", "in", "ik")]
    if name["alignment"] and op != "dp4a":  # whose names say 1, though it loads four bytes at a time
        sizes["kernel.alignment"] = int(name["alignment"])
    return keys | sizes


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
