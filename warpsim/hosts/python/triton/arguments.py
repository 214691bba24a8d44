"""The bytes of a kernel's parameters, from the arguments that Triton gives its launcher."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from warpsim.errors import LaunchError
from warpsim.hosts.python.storages import Region, regions_of
from warpsim.isa.formats import FORMATS
from warpsim.program.program import POINTER_BYTES
from warpsim.program.tensor_map import MAP_SWIZZLES, DataType, TensorMap


class Arguments:
    def __init__(self, metadata: Any) -> None:
        self.encoded: list[bytes] = []
        """One for each of the PTX's parameters."""
        self.regions: list[Region] = []
        self.has_bare_address = False
        """Whether a pointer came without the tensor that it points into."""
        self._descriptors: Iterator[Mapping[str, Any]] = iter(getattr(metadata, "tensordesc_meta", None) or ())

    def add(self, name: str, kind: str | tuple, value: Any) -> None:
        """`kind` is its entry in Triton's signature. None and the integer 1 are constants there."""
        if isinstance(kind, tuple):
            fields = [f".{field}" for field in getattr(value, "_fields", ())] or [f"[{n}]" for n in range(len(kind))]
            for field, member_kind, member in zip(fields, kind, value, strict=True):
                self.add(name + field, member_kind, member)
        elif kind.startswith("tensordesc"):
            self._add_descriptor(name, value)
        elif kind.startswith("*"):
            self.add_pointer(f"argument {name}", value)
        elif kind != "constexpr":
            self.encoded.append(_scalar(kind, value))

    def add_pointer(self, name: str, value: Any) -> None:
        self.encoded.append(self._address(name, value).to_bytes(POINTER_BYTES, "little"))

    def _address(self, name: str, value: Any) -> int:
        address = value if isinstance(value, int) else 0 if value is None else value.data_ptr()
        regions = [region for region in regions_of(value, name) if region.start <= address <= region.end]
        if address and not regions and hasattr(value, "untyped_storage"):
            raise LaunchError(f"{name} is not in the host's memory: make it inside the profile, or copy it with .cpu()")
        self.regions += regions
        self.has_bare_address |= bool(address and not regions)
        return address

    def _add_descriptor(self, name: str, descriptor: Any) -> None:
        """Without TMA, Triton makes it a pointer and scalars."""
        shape, strides = descriptor.shape, descriptor.strides
        if layout := next(self._descriptors, None):
            address = self._address(f"argument {name}", descriptor.base)
            self.encoded.append(bytes(_tensor_map(descriptor, address, layout)))
        else:
            self.add_pointer(f"argument {name}", descriptor.base)
            self.encoded += [_scalar("i64", number) for number in (*shape, *strides)]
            self.encoded.append(_scalar("u1", descriptor.padding == "nan"))
            if hasattr(descriptor, "round_f32_to_tf32"):
                self.encoded.append(_scalar("u1", descriptor.round_f32_to_tf32))
        self.encoded += [_scalar("i32", size) for size in shape] + [_scalar("i64", stride) for stride in strides]


def _scalar(kind: str, value: Any) -> bytes:
    """As Triton's own launcher converts it, which cuts a bfloat16 short and doesn't round."""
    if kind[0] in "iu":
        size = max(1, int(kind[1:]) // 8)
        return (int(value) % (1 << (8 * size))).to_bytes(size, "little")
    if kind == "fp64":
        return struct.pack("<d", value)
    with np.errstate(over="ignore"):
        bits = np.array(float(value), np.float16 if kind == "fp16" else np.float32).tobytes()
    return bits[2:] if kind == "bf16" else bits


def _tensor_map(descriptor: Any, address: int, layout: Mapping[str, Any]) -> TensorMap:
    """`layout` is what the compiler chose for it."""

    def backwards(sides: Sequence[int]) -> tuple[int, ...]:
        return tuple(int(side) for side in reversed(sides))

    data_type, size = DataType(layout["elem_type"]), layout["elem_size"]
    is_im2col = layout.get("is_im2col", False)
    is_padded = data_type == DataType.B4X16_P64
    steps = descriptor.element_strides if is_im2col else None
    corners = (descriptor.pixel_box_lower_corner, descriptor.pixel_box_upper_corner) if is_im2col else None
    return TensorMap(
        FORMATS.get(data_type.name.lower(), FORMATS[f"u{8 * size}"]),
        address,
        backwards([*descriptor.shape[:-1], descriptor.shape[-1] * (2 if is_padded else 1)]),
        backwards([size * stride for stride in descriptor.strides[:-1]]),
        backwards(layout["block_size"]),
        MAP_SWIZZLES[layout["swizzle"]],
        rounds_to_tf32=getattr(descriptor, "round_f32_to_tf32", False),
        element_strides=backwards(steps) if steps else None,
        nan_fill=descriptor.padding == "nan",
        corners=tuple(map(backwards, corners)) if corners else None,
        packing=data_type if is_padded else None,
    )
