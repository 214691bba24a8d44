"""Models that were written for the first release, which had one `hopper` section and fewer keys."""

from collections.abc import Mapping
from typing import Any

from warpsim.documents import merged

_HOPPER_KEYS = {
    "poll_cycles": "mbarrier.poll_cycles",
    "wake_cycles": "mbarrier.wake_cycles",
    "cluster_cycles": "cluster.signal_cycles",
    "lone_sms": "cluster.lone_sms",
    "fence_cycles": "tma.fence_cycles",
    "multicast_cost": "tma.multicast_cost",
}
_HOPPER_UNITS = ("cluster", "tma", "wgmma")
_LATER_KEYS = {
    "clock": ("mma_droop_share",),
    "gpc": ("merged_reads", "unshared_row_bytes", "sms_per_tpc", "instruction_cache_bytes"),
    "sm": (
        "carve_outs_kb", "barrier_cycles_per_warp", "defers_barriers", "issue_width", "port_slack_cycles",
        "special_read_cycles", "instruction_bytes", "instruction_cache_bytes", "guard_cycles",
    ),
    "pipes.fma": ("wide_port_cycles",),
    "tensor": ("least_interval_cycles",),
    "lsu": ("throttle_cycles", "conflict_latency_cycles", "tag_banks", "fill_sectors", "float_atomic_cycles"),
    "l2": (
        "interleave_bytes", "fill_bytes", "persisting_share", "slices", "slice_bytes", "atomic_ns", "same_integer_ns",
        "same_float_ns", "waiting_atomics",
    ),
    "dram": ("write_window_cycles", "row_bytes", "bytes", "bus_bits", "channel_gb_per_s"),
    "dispatch": (
        "fetch_lead_cycles", "l2_fetch_cycles", "preloaded_code_bytes", "dram_fetch_cycles", "jump_cycles", "printf_ns",
        "first_printf_ns",
    ),
    "constant": ("latency_cycles", "miss_cycles", "word_cycles"),
    "cluster": ("packet_cycles", "crowded_packet_cycles"),
    "tma": ("queue", "unaligned_lookups", "fill_lines"),
}  # fmt: skip


def with_units(data: Mapping[str, Any]) -> dict[str, Any]:
    """Deals the keys of `hopper` out to their units. One that was never known stays, to be refused."""
    hopper = data.get("hopper", {})
    result = {key: value for key, value in data.items() if key != "hopper"}
    if hopper is None:
        return dict.fromkeys(_HOPPER_UNITS) | result
    if not isinstance(hopper, Mapping):
        return dict(data)
    for key, value in hopper.items():
        unit, _, name = _HOPPER_KEYS.get(key, str(key).replace("_", ".", 1)).partition(".")
        result = merged(
            {unit: {name: value}} if unit in ("mbarrier", *_HOPPER_UNITS) else {"hopper": {key: value}}, result
        )
    return result


def with_later_keys(data: dict[str, Any], h100: Mapping[str, Any]) -> dict[str, Any]:
    """The first release used the H100's value of each of these for every GPU."""
    data = {"constant": {}} | data
    for section, keys in _LATER_KEYS.items():
        own = _part(data, section)
        for key in [key for key in keys if own is not None and key not in own]:
            change = {key: (_part(h100, section) or {})[key]}
            for name in reversed(section.split(".")):
                change = {name: change}
            data = merged(data, change | {"sources": {f"{section}.{key}": "as h100"}})
    return data


def _part(data: Any, dotted: str) -> Mapping[str, Any] | None:
    for name in dotted.split("."):
        data = data.get(name) if isinstance(data, Mapping) else None
    return data if isinstance(data, Mapping) else None
