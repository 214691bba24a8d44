"""A kernel's printf. The driver hands each conversion to the C library, so these are glibc's spellings."""

import math
import re
import struct
from collections.abc import Iterator
from fractions import Fraction

from warpsim.execute.address_space import AddressSpace

MAX_STRING_BYTES = 1 << 16
MAX_WIDTH = 1 << 12
_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|\d{0,4})(?:\.(?P<precision>\d{0,4}))?(?P<size>hh|h|ll|l|z|)(?P<type>[%a-zA-Z])"
)
_INTEGER_BYTES = {"hh": 1, "h": 2, "": 4}
_HEX_DIGITS = 13  # of a double's fraction


class UnreadableError(Exception):
    pass


class View:
    """Global memory, within its buffers."""

    def __init__(self, space: AddressSpace) -> None:
        self.space = space

    def read(self, address: int, least: int, most: int) -> bytes:
        if len(found := self.space.bytes_from(address)) < least:
            raise UnreadableError(f"printf reads global address {address:#x}, which is outside every buffer")
        return found[:most].tobytes()

    def string(self, address: int) -> str:
        return self.read(address, 1, MAX_STRING_BYTES).partition(b"\0")[0].decode(errors="replace")


class _Values:
    """Each lies at a multiple of its size."""

    def __init__(self, view: View, address: int) -> None:
        self.view, self.address = view, address

    def take(self, code: str) -> int:
        size = struct.calcsize(f"<{code}")
        self.address += -self.address % size + size
        return struct.unpack(f"<{code}", self.view.read(self.address - size, size, size))[0]


def formatted(view: View, template: int, values: int, quiet: bool) -> tuple[str, int]:
    """The text, and how many values it took. A null format gives -1."""
    if not template:
        return "", (1 << 32) - 1
    text, given = view.string(template), _Values(view, values)
    count = sum(2 if match["width"] == "*" else 1 for match in _conversions(text))
    return "" if quiet else _CONVERSION.sub(lambda match: _converted(match, given), text), count


def _conversions(text: str) -> Iterator[re.Match[str]]:
    return (match for match in _CONVERSION.finditer(text) if match["type"] in "diouxXcspaAeEfFgG")


def _converted(match: re.Match[str], values: _Values) -> str:
    kind, flags = match["type"], match["flags"]
    if not any(_conversions(match[0])):
        return "%" if kind == "%" else match[0]
    width = values.take("i") if match["width"] == "*" else int(match["width"] or 0)
    precision = None if match["precision"] is None else int(match["precision"] or 0)
    if kind in "diouxX":
        prefix, digits = _integer(kind, flags, precision, _INTEGER_BYTES.get(match["size"], 8), values)
        pads_with_zeros = precision is None
    elif kind in "csp":
        prefix, digits, pads_with_zeros = "", _text(kind, precision, values), False
    else:
        number = float(values.take("d"))
        prefix, digits = _float(kind, flags, precision, number)
        pads_with_zeros = math.isfinite(number)
    size = min(abs(width), MAX_WIDTH)
    if "-" in flags or width < 0:
        return (prefix + digits).ljust(size)
    if "0" in flags and pads_with_zeros:
        return prefix + digits.zfill(size - len(prefix))
    return (prefix + digits).rjust(size)


def _sign(negative: bool, flags: str) -> str:
    return "-" if negative else next((flag for flag in "+ " if flag in flags), "")


def _integer(kind: str, flags: str, precision: int | None, size: int, values: _Values) -> tuple[str, str]:
    bits = values.take("Q" if size == 8 else "I").to_bytes(8, "little")[:size]
    number = int.from_bytes(bits, "little", signed=kind in "di")
    digits = (
        format(abs(number), kind if kind in "oxX" else "d").lstrip("0").zfill(1 if precision is None else precision)
    )
    if kind in "di":
        return _sign(number < 0, flags), digits
    if "#" in flags and kind == "o" and not digits.startswith("0"):
        return "", f"0{digits}"
    return f"0{kind}" if "#" in flags and kind in "xX" and number else "", digits


def _text(kind: str, precision: int | None, values: _Values) -> str:
    if kind == "c":
        return chr(values.take("I") % 256)
    address = values.take("q")
    if kind == "p":
        return hex(address % (1 << 64)) if address else "(nil)"
    return (values.view.string(address) if address else "(null)")[:precision]


def _float(kind: str, flags: str, precision: int | None, number: float) -> tuple[str, str]:
    sign = _sign(math.copysign(1, number) < 0, flags)
    if kind not in "aA" or not math.isfinite(number):
        letter, point = {"a": "f", "A": "F"}.get(kind, kind), "#" if "#" in flags else ""
        return sign, format(abs(number), f"{point}.{6 if precision is None else precision}{letter}")
    mantissa, exponent = abs(number).hex().removeprefix("0x").split("p")
    digits = mantissa.replace(".", "").ljust(1 + _HEX_DIGITS, "0")
    if precision is None:
        digits = digits[0] + digits[1:].rstrip("0")
    else:
        digits = format(round(Fraction(int(digits, 16) * 16**precision, 16**_HEX_DIGITS)), f"0{precision + 1}x")
    point = "." if len(digits) > 1 or "#" in flags else ""
    text = f"{digits[0]}{point}{digits[1:]}p{exponent}"
    return (f"{sign}0X", text.upper()) if kind == "A" else (f"{sign}0x", text)
