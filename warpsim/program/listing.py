"""A program as text, in a notation close to PTX's."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby

from warpsim.jit import Record
from warpsim.program.flags import Flag
from warpsim.program.instructions import UNBOUNDED, ZERO, Address, Instruction, Register, Scalar, Uniform
from warpsim.program.opcodes import Op, Queue, Unit
from warpsim.program.program import Program

_SUFFIXES = {
    Flag.PACKED: "x2",
    Flag.WRAP: ".wrap",
    Flag.TRANSPOSE: ".trans",
    Flag.BYPASS_L1: ".cg",
    Flag.TRANSPOSE_B: ".trans_b",
    Flag.NEGATE_PRODUCT: ".neg",
    Flag.READ_ONLY: ".read",
    Flag.SPARSE: ".sp",
    Flag.PAIRED: ".cta_group::2",
}


def listing(program: Program) -> str:
    """One line for each instruction, but one for a whole run of index arithmetic."""
    lines = []
    for phase, members in groupby(enumerate(program.instructions), key=lambda item: item[1].phase):
        lines.append(f"{phase.name.lower().replace('_', ' ')}:")
        for _, run in groupby(members, key=lambda item: item[1].note if item[1].op == Op.INDEX else item[0]):
            (pc, instruction), *rest = run
            text = describe(program, instruction) + (f" x{len(rest) + 1}" if rest else "")
            lines.append(f"{pc:6}  {text:72}{f'  // {instruction.note}' if instruction.note else ''}".rstrip())
    return "\n".join(lines)


def describe(program: Program, instruction: Instruction) -> str:
    if instruction.op == Op.INDEX:
        return "index"
    return f"{_guard(instruction)}{mnemonic(instruction)} {', '.join(_operands(program, instruction))}".rstrip()


def _guard(i: Instruction) -> str:
    if i.guard is None:
        return ""
    return f"@!r{i.guard} " if Flag.NEGATE_GUARD in i.flags else f"@r{i.guard} "


def unmet(name: str, mbarrier: Record) -> str:
    """What an mbarrier's open phase still lacks, to follow the instruction that waits for it."""
    place = f"{name or 'the mbarrier'} at {int(mbarrier['address']):#x}"
    return f" ({place} lacks {mbarrier['pending']} of {mbarrier['arrivals']} arrivals and {mbarrier['bytes']} bytes)"


def place_of(program: Program, pc: int) -> str:
    """An instruction, as a fault names it."""
    instruction = program.instructions[pc]
    origin = instruction.origin
    return f"{origin.place}: {origin.text}" if origin else f"instruction {pc}: {describe(program, instruction)}"


def remark(i: Instruction) -> str:
    """What it is for, or the line that it came from."""
    if not i.origin:
        return i.note
    source = ": ".join(filter(None, (i.origin.source, i.origin.code)))
    return f"line {i.origin.line}: {i.origin.text}" + (f" | {source}" if source else "")


def mnemonic(i: Instruction) -> str:
    name = i.op.spelling if i.op.spelling and i.unit != Unit.UNIFORM else i.op.name.lower()
    if i.atom:
        name = i.atom.ptx.replace(".sync.aligned", "").replace(".row.col", "")
    elif i.op in (Op.LOAD, Op.STORE):
        name = f"{'ld' if i.op == Op.LOAD else 'st'}.{'shared' if i.shared else 'global'}.b{8 * i.width}"
    elif i.op == Op.CP_ASYNC:
        name = f"cp.async.b{8 * i.width}"
    elif i.op in (Op.LDMATRIX, Op.STMATRIX):
        name += f".x{len(i.dst or i.src)}"
    elif i.op in (Op.COMMIT, Op.WAIT):
        name = f"{Queue(i.index).name.lower().replace('_', '.')}.{name}_group"
    elif i.unit == Unit.ARITHMETIC and i.op != Op.INDEX:
        name += f".{i.type.name}.{i.source_type.name}".lower() if i.op == Op.CVT else f".{i.type.name}".lower()
    return name + _suffixes(i.flags)


@cache
def _suffixes(flags: Flag) -> str:
    return "".join(suffix for flag, suffix in _SUFFIXES.items() if flag in flags)


def _operands(program: Program, i: Instruction) -> list[str]:
    uniforms = [_uniform(program, register) for register in i.uniform_src]
    if i.uniform_dst is not None:
        formula = i.op.spelling.format(*uniforms).replace(" * 1 +", " +").removesuffix(" + 0")
        return [f"{_uniform(program, i.uniform_dst)} = {formula.replace('+ -', '- ')}"]
    if i.scalars:
        vectors = (_vector(program, part) for part in (i.dst, i.src[: len(i.src) - len(i.dst)]) if part)
        return [*vectors, *(_scalar(program, scalar) for scalar in i.scalars)]
    if i.atom:
        a, b = i.atom.registers("a") + bool(i.atom.sparsity), i.atom.registers("b")
        return [_vector(program, part) for part in (i.dst, i.src[:a], i.src[a : a + b], i.src[a + b :])]
    addresses = [_address(program, address) for address in (i.shared, i.global_) if address]
    sources = [i.src] if addresses else [(register,) for register in i.src]
    parts = [_vector(program, i.dst), *addresses, *(_vector(program, source) for source in sources), *uniforms]
    if i.target:
        parts.append(f"to {i.target.pc}")
    elif i.op in (Op.WAIT, Op.SETMAXNREG):
        parts.append(str(i.count))
    return [part for part in parts if part]


def _uniform(program: Program, register: Uniform) -> str:
    return program.uniform_names.get(register, str(program.uniforms[register]))


def _scalar(program: Program, scalar: Scalar) -> str:
    offset = hex(scalar.offset % (1 << 64)) if abs(scalar.offset) > 256 else str(scalar.offset)
    terms = [
        _uniform(program, scalar.uniform) if scalar.uniform != ZERO else "",
        f"r{scalar.lanes}" if scalar.lanes >= 0 else "",
        offset if scalar.offset else "",
    ]
    return " + ".join(filter(None, terms)) or "0"


def _vector(program: Program, registers: Sequence[Register]) -> str:
    if len(registers) > 1 and list(registers) == list(range(registers[0], registers[-1] + 1)):
        return f"r{registers[0]}..{registers[-1]}"
    names = [
        hex(program.constants[r]) if r in program.constants else str(program.givens.get(r, f"r{r}")) for r in registers
    ]
    return f"{{{' '.join(names)}}}" if len(names) > 1 else "".join(names)


def _address(program: Program, address: Address) -> str:
    terms = [
        *(_uniform(program, base) for base in (address.array, address.base) if base != ZERO),
        f"r{address.lanes}" if address.lanes >= 0 else "",
        hex(address.offset) if address.offset else "",
        f"({address.row}, {address.column})" if address.pitch else "",
        f"pattern{address.pattern}" if address.pattern else "",
    ]
    limits = [_uniform(program, limit) for limit in (address.row_limit, address.column_limit) if limit != UNBOUNDED]
    return f"[{' + '.join(filter(None, terms)) or 0}]" + (f" within ({', '.join(limits)})" if limits else "")
