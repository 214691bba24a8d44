"""What costs nothing in machine code, and what shares an instruction with its neighbour."""

from collections import Counter, defaultdict
from collections.abc import Callable

from warpsim.isa.formats import Type
from warpsim.isa.scalar import BITS
from warpsim.program.instructions import Instruction, Register
from warpsim.program.modes import A, B
from warpsim.program.opcodes import Flag, Group, Op
from warpsim.ptx.flow import Block, definitions, instructions_of, reads

_SIGN_BITS = (1 << 15, 1 << 31, 1 << 63, 1 << 31 | 1 << 15)
_PURE = (Op.FROM_PATTERN, Op.FROM_UNIFORM)


def is_integer(i: Instruction) -> bool:
    return not i.type.format.is_float


def rename(i: Instruction, name_of: Callable[[Register], Register]) -> None:
    i.dst, i.src = tuple(map(name_of, i.dst)), tuple(map(name_of, i.src))
    i.guard = None if i.guard is None else name_of(i.guard)
    i.shared, i.global_ = (a and a._replace(lanes=name_of(a.lanes)) for a in (i.shared, i.global_))
    i.scalars = tuple(scalar._replace(lanes=name_of(scalar.lanes)) for scalar in i.scalars)


class _Names:
    """Registers that turn out to be one."""

    def __init__(self) -> None:
        self.same: dict[Register, Register] = {}

    def __call__(self, register: Register) -> Register:
        while register in self.same:
            register = self.same[register]
        return register

    def join(self, register: Register, other: Register) -> None:
        if self(register) != self(other):
            self.same[self(register)] = self(other)

    def apply(self, blocks: list[Block]) -> None:
        for i in instructions_of(blocks):
            if not self.same.keys().isdisjoint((*i.dst, *reads(i))):
                rename(i, self)


def remove_copies(blocks: list[Block], literals: dict[Register, int]) -> None:
    """A copy is free if either of its registers is written only once: the allocator gives them one place."""
    writes, names = definitions(blocks), _Names()
    for block in blocks:
        kept, fresh = [], set[Register]()
        for i in block.code:
            source = _copied(i, literals)
            if source is not None and writes[i.dst[0]] == 1:
                names.join(i.dst[0], source)
            elif source is not None and i.guard is None and (names(source) in fresh or source == i.dst[0]):
                fresh.discard(names(source))
                names.join(source, i.dst[0])
            else:
                kept.append(i)
                fresh.update(register for register in i.dst if writes[register] == 1)
        block.code = kept
    names.apply(blocks)


def _copied(i: Instruction, literals: dict[Register, int]) -> Register | None:
    """The source that an instruction's users could read instead, through a modifier or as part of a pair."""
    if i.group != Group.ARITHMETIC:
        return None
    numbers = [literals.get(register) for register in i.src]
    extends_sign = i.source_type == Type.S32 and i.type in (Type.S64, Type.U64)
    if i.op == Op.CVT and Flag.WRAP in i.flags and not extends_sign:
        return i.src[0]
    flips = i.op == Op.LOGIC and (len(i.src) == 1 or (i.mode in (A ^ B, A & ~B) and numbers[-1] in _SIGN_BITS))
    half = (
        i.op == Op.BFE and numbers[1] in (0, numbers[2]) and numbers[2] == BITS[i.type] // 2 and i.type.name[0] == "U"
    )
    pair = i.op == Op.BFI and numbers[2:] == [32, 32]
    return i.src[0] if i.op == Op.MOV or flips or half or pair or None not in numbers else None


def combine(blocks: list[Block], literals: dict[Register, int]) -> None:
    """IMAD, LEA, IADD3, LOP3, a comparison with a predicate operand, and an offset in an address."""
    writes, uses = definitions(blocks), Counter(register for i in instructions_of(blocks) for register in reads(i))
    products: dict[Register, Instruction] = {}
    for block in blocks:
        nearby: dict[Register, Instruction] = {}
        for i in block.code:
            for place, register in enumerate(i.src):
                inner = nearby.get(register) or products.get(register)
                if inner and _absorb(i, place, inner, uses[register] == 1, literals):
                    break
            i.shared, i.global_ = (
                a and a._replace(lanes=_base(a.lanes, nearby, literals)) for a in (i.shared, i.global_)
            )
            if _is_pure(i, writes) and i.group == Group.ARITHMETIC and (is_integer(i) or i.op == Op.COMPARE):
                nearby[i.dst[0]] = i
                if i.op == Op.MUL and BITS[i.source_type] < BITS[i.type]:
                    products[i.dst[0]] = i


def _absorb(i: Instruction, place: int, inner: Instruction, only_use: bool, literals: dict[Register, int]) -> bool:
    others = i.src[:place] + i.src[place + 1 :]
    if i.op in (Op.ADD, Op.SUB) and is_integer(i) and len(others) == 1:
        if inner.op == Op.MUL or (inner.op == Op.SHL and inner.src[1] in literals and BITS[i.type] < 64):
            i.op, i.source_type = Op.FMA if inner.op == Op.MUL else Op.ADD, inner.source_type
        elif not (only_use and inner.op in (Op.ADD, Op.SUB, Op.SHL) and len(inner.src) == 2):
            return False
    elif i.op == Op.LOGIC and only_use and inner.op == Op.COMPARE and len(inner.src) == 2 == len(i.src):
        i.op, i.type, i.source_type = Op.COMPARE, inner.type, inner.source_type
    elif i.op in (Op.SHL, Op.MUL) and inner.op == Op.CVT and i.src[-1] in literals and BITS[inner.source_type] == 32:
        i.op, i.source_type = Op.MUL, inner.source_type
    elif not (i.op == inner.op == Op.LOGIC and only_use and len({*inner.src, *others}) <= 3):
        return False
    i.src = tuple(dict.fromkeys(inner.src + others))
    return True


def _base(register: Register, nearby: dict[Register, Instruction], literals: dict[Register, int]) -> Register:
    inner = nearby.get(register)
    if inner and inner.op == Op.ADD and len(inner.src) == 2 and inner.src[1] in literals:
        return inner.src[0]
    return register


def _is_pure(i: Instruction, writes: Counter[Register]) -> bool:
    """Whether its result depends on its sources alone, and nothing else writes it."""
    return (i.group == Group.ARITHMETIC or i.op in _PURE) and i.guard is None and writes[i.dst[0]] == 1


def share_and_hoist(blocks: list[Block]) -> None:
    """Computes each value once, and outside every loop in which it doesn't change."""
    writes, names = definitions(blocks), _Names()
    changes_in = _loops_that_change(blocks)
    place = {block: number for number, block in enumerate(blocks)}
    known: dict[tuple, Register] = {}
    for block in blocks:
        kept, versions = list[Instruction](), Counter[Register]()
        for i in block.code:
            pure, sources = _is_pure(i, writes), list(map(names, i.src))
            values = [(r, block, versions[r]) if writes[r] > 1 else r for r in sources]
            key = (i.op, i.type, i.source_type, i.mode, i.flags, i.index, i.count, i.uniform_src, *values)
            versions.update(i.dst)
            if not pure:
                kept.append(i)
            elif key in known:
                names.join(i.dst[0], known[key])
            else:
                known[key] = i.dst[0]
                still = [loop for loop in block.loops if all(loop not in changes_in[r] for r in sources)]
                changes_in[i.dst[0]] -= set(still)
                home = blocks[min(map(place.__getitem__, still)) - 1].code if still else kept
                home.append(i)
        block.code = kept
    names.apply(blocks)


def _loops_that_change(blocks: list[Block]) -> dict[Register, set[Block]]:
    """The heads of the loops in which each register is written."""
    loops: dict[Register, set[Block]] = defaultdict(set)
    for block in blocks:
        for i in block.code:
            for register in i.dst:
                loops[register].update(block.loops)
    return loops


def mark_uniform(blocks: list[Block]) -> None:
    """Integer arithmetic on values that all lanes share goes to the uniform datapath."""
    code, varying, count = list(instructions_of(blocks)), set[Register](), -1
    while count != len(varying):
        count = len(varying)
        for i in code:
            suits = i.op == Op.FROM_UNIFORM or (i.group == Group.ARITHMETIC and is_integer(i) and i.op != Op.FUNCTION)
            if not (suits and varying.isdisjoint(reads(i))):
                varying.update(i.dst)
    for i in code:
        if i.group == Group.ARITHMETIC and i.dst and varying.isdisjoint(i.dst):
            i.flags |= Flag.UNIFORM
