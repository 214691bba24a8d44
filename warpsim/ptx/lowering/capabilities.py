"""The compute capability that each instruction needs, by the PTX manual. Matrix shapes are checked with their atoms."""

import functools
from collections import Counter

from warpsim.hardware.model import Gpu
from warpsim.hardware.tensor_cores import same_family
from warpsim.ptx.lowering.words import KINDS, RefusalError

# A rule is groups of words. It applies to an opcode that has a word from each group. A type after the first
# also counts as from:type.
_ATOMIC, _ACCESS = "atom|red", "ld|st|atom|red"
_BF16, _F16 = "bf16|bf16x2", "f16|f16x2"
_NEEDS = {
    61: ["dp4a|dp2a"],
    70: [
        "nanosleep|match|bmsk|szext|fence|b128",
        f"{_ACCESS} relaxed|acquire|release|acq_rel|mmio",
        "ld|st L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate",
        f"{_ATOMIC} f16|b16",
        "lop3 or|and",
        "cvta|isspacep param|param::entry",
        "membar proxy",
    ],
    72: ["cvt pack"],
    75: ["ldmatrix|movmatrix|tanh", f"ex2 {_F16}", "ld L2::64B|L2::128B", "cvt pack s4|u4|s2|u2"],
    80: [
        "async|mbarrier|redux|createpolicy|applypriority|discard|L2::cache_hint|L2::256B",
        "prefetch L2::evict_last|L2::evict_normal",
        f"{_BF16}|tf32",
        f"min|max {_F16}|NaN",
        "fma|cvt relu",
        "cvt f16x2",
    ],
    86: ["xorsign"],
    89: ["cvt e4m3x2|e5m2x2"],
    90: [
        "bulk|stmatrix|elect|mapa|getctarank|griddepcontrol|setmaxnreg|wgmma|tensormap|tensormap::generic",
        "cluster|shared::cluster|s16x2|u16x2|oob",
        "st|red|fence async|async::generic",
        "mbarrier try_wait|expect_tx|complete_tx|relaxed",
        f"add|sub|mul|set|setp|ex2|tanh|{_ATOMIC} {_BF16}",
        "cvt bf16 f16|f64|s8|u8|s16|u16|s32|u32|s64|u64|rni|rzi|rmi|rpi",
        "cvt bf16 bf16",
        "cvt ftz from:bf16",
        "cvt tf32 rn|rz",
        "min|max relu",
        f"{_ATOMIC} v2|v4|v8|b128",
    ],
    100: [
        "f32x2|tcgen05|clusterlaunchcontrol|cta_group::1|cta_group::2|swizzle_atomicity|tile::gather4|tile::scatter4",
        "redux f32",
        "cvt e3m2x2|e2m3x2|e2m1x2|ue8m0x2",
        "ldmatrix|stmatrix b8|b8x16",
    ],
}
_OF_ONE_FAMILY = {"wgmma": 90, "tcgen05": 100, "cta_group::2": 100, "tile::scatter4": 100}
_RULES = [
    (capability, Counter(frozenset(group.split("|")) for group in rule.split()))
    for capability, rules in _NEEDS.items()
    for rule in rules
]
KEPT_OPCODES = 4096


@functools.lru_cache(maxsize=KEPT_OPCODES)
def capability_of(opcode: str) -> int:
    words = opcode.split(".")
    words += [f"from:{word}" for word in words if word in KINDS][1:]

    def applies(groups: Counter[frozenset[str]]) -> bool:
        return all(sum(word in group for word in words) >= times for group, times in groups.items())

    return max((need for need, groups in _RULES if applies(groups)), default=0)


def check_capability(opcode: str, gpu: Gpu) -> None:
    require_capability(opcode, capability_of(opcode), gpu)
    for word, family in _OF_ONE_FAMILY.items():
        if word in opcode and not same_family(family, gpu.compute_capability):
            raise RefusalError(f"{opcode} is only for sm_{family}a, and {gpu.name} is sm_{gpu.compute_capability}")


def require_capability(what: str, needed: int, gpu: Gpu) -> None:
    if needed > gpu.compute_capability:
        raise RefusalError(f"{what} needs sm_{needed}, and {gpu.name} is sm_{gpu.compute_capability}")
