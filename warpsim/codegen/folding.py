"""What costs nothing in machine code, and what shares an instruction with its neighbour."""

from collections import Counter
from collections.abc import Callable

from warpsim.codegen.values import Aliases, NewRegister, is_integer, is_pure
from warpsim.isa.formats import Type
from warpsim.isa.scalar import BITS, SIGNED
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, definitions, instructions_of
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.integers import FORMULAS
from warpsim.program.modes import MAGNITUDE, NEGATED, A, B, Order
from warpsim.program.opcodes import Op, Unit
from warpsim.program.program import Given, Symbol

_SIGN_BITS = (1 << 15, 1 << 31, 1 << 63, (1 << 31) | (1 << 15))
_FOLDED = (Op.ADD, Op.SUB, Op.MUL, Op.FMA, Op.SHL)


def remove_copies(blocks: list[Block], is_copy: Callable[[Instruction], bool]) -> None:
    """A copy is free if either of its registers is written only once: the allocator gives them one place."""
    writes, aliases = definitions(blocks), Aliases()
    for block in blocks:
        kept, fresh = [], set[Register]()  # fresh: written only once, and in this block
        for i in block.code:
            source = i.src[0] if is_copy(i) else None
            if source is not None and writes[i.dst[0]] == 1:
                aliases.join(i.dst[0], source)
            elif source is not None and i.guard is None and (aliases.find(source) in fresh or source == i.dst[0]):
                fresh.discard(aliases.find(source))
                aliases.join(source, i.dst[0])
            else:
                kept.append(i)
                fresh.update(register for register in i.dst if writes[register] == 1)
        block.code = kept
    aliases.apply(blocks)


def is_move(i: Instruction) -> bool:
    return i.op == Op.MOV


def fold_constants(blocks: list[Block], literals: dict[Register, int]) -> None:
    """Sums and products of literals, as in addresses, become literals."""
    writes = definitions(blocks)
    for block in blocks:
        for i in block.code:
            plain = i.op in _FOLDED and is_integer(i) and not i.flags and i.type == i.source_type
            if plain and is_pure(i, writes) and all(source in literals for source in i.src):
                literals[i.dst[0]] = _folded(i, *(literals[source] for source in i.src))
        block.code = [i for i in block.code if not (i.dst and i.dst[0] in literals)]


def _folded(i: Instruction, first: int, *others: int) -> int:
    bits = i.type.format.bits
    if i.op == Op.SHL and others[0] >= bits:
        return 0
    return FORMULAS[i.op](first, *others) % (1 << bits)


def fold_steps(blocks: list[Block], literals: dict[Register, int], new_register: NewRegister) -> None:
    """A literal that is added to a sum with another is added to that one, as in the copies of an unrolled loop."""
    holders = {value: register for register, value in literals.items()}

    def holder(value: int) -> Register:
        if value not in holders:
            holders[value] = new_register()
            literals[holders[value]] = value
        return holders[value]

    for block in blocks:
        versions = Counter[Register]()
        sums = dict[Register, tuple[Register, int, int]]()
        for i in block.code:
            is_step = i.op == Op.ADD and is_integer(i) and not i.flags and i.guard is None and i.src[-1] in literals
            if is_step and i.src[0] in sums:
                base, version, step = sums[i.src[0]]
                if version == versions[base]:
                    i.src = base, holder((step + literals[i.src[1]]) % (1 << i.type.format.bits))
            for register in i.dst:
                sums.pop(register, None)
            if is_step:
                sums[i.dst[0]] = i.src[0], versions[i.src[0]], literals[i.src[1]]
            versions.update(i.dst)


def fold_constant_loads(blocks: list[Block], givens: dict[Register, Given]) -> None:
    """An instruction reads a fixed place in constant memory as one of its operands."""
    for block in blocks:
        block.code = [
            i
            for i in block.code
            if not (Flag.CONSTANT in i.flags and i.global_ and isinstance(givens.get(i.global_.lanes), Symbol))
        ]


def modifiers(blocks: list[Block], literals: dict[Register, int]) -> set[Instruction]:
    """Those whose users can read their first source instead: through a modifier, or as a part or half of a pair.

    What is computed from constants alone costs nothing either.
    """
    code = list(instructions_of(blocks))
    whole = {r for i in code if Type.F16 not in (i.type, i.source_type) or i.unit != Unit.ARITHMETIC for r in i.src}

    constants = set(literals)
    shifted = set[Register]()
    writes = definitions(blocks)

    def is_free(i: Instruction) -> bool:
        numbers = [literals.get(register) for register in i.src]
        if i.unit == Unit.ARITHMETIC and is_pure(i, writes) and constants.issuperset(i.src):
            constants.update(i.dst)
            return True
        if i.op == Op.CVT:
            return Flag.WRAP in i.flags and not (SIGNED[i.source_type] and BITS[i.source_type] < BITS[i.type])
        if i.op in (Op.SHL, Op.SHR) and numbers[1] == 32 and BITS[i.type] == 64 and not SIGNED[i.type]:
            shifted.update(i.dst)
            return True
        if i.op == Op.LOGIC and i.mode == (A | B) and not shifted.isdisjoint(i.src):  # two words into a pair
            return True
        if i.op == Op.LOGIC:  # not, neg and abs
            return len(i.src) == 1 or (i.mode in (NEGATED, MAGNITUDE) and numbers[-1] in _SIGN_BITS)
        if i.op == Op.BFE and not SIGNED[i.type]:  # only f16 arithmetic can read a word's high half
            half = BITS[i.type] // 2
            return numbers[1:] == [0, half] or (numbers[1:] == [half, half] and (half == 32 or i.dst[0] not in whole))
        return i.op == Op.BFI and numbers[2:] == [32, 32]

    return set(filter(is_free, code))


def drop_unused_results(blocks: list[Block]) -> None:
    """An atomic whose old value nothing reads is a reduction, which doesn't come back.

    One that acquires is awaited all the same, by the instruction that then empties L1.
    """
    read = {register for i in instructions_of(blocks) for register in reads(i)}
    for block in blocks:
        code = []
        for i in block.code:
            code.append(i)
            if i.op == Op.ATOMIC and i.global_ and Order.ACQUIRE in i.order:
                code.append(Instruction(Op.INDEX, src=i.dst, origin=i.origin))
            elif i.op == Op.ATOMIC and read.isdisjoint(i.dst):
                i.dst = ()
        block.code = code


def pair_zeros(blocks: list[Block], literals: dict[Register, int]) -> None:
    """CS2R clears two registers."""
    for block in blocks:
        zeros = [i for i in block.code if i.op == Op.MOV and i.guard is None and literals.get(i.src[0]) == 0]
        for first, second in zip(zeros[::2], zeros[1::2], strict=False):
            first.dst, second.dst = first.dst + second.dst, ()
        block.code = [i for i in block.code if i.dst or i.op != Op.MOV]


def pair_products(blocks: list[Block], literals: dict[Register, int]) -> None:
    """IMAD.WIDE gives both words of a product. With a literal factor, ptxas keeps them apart."""
    writes = definitions(blocks)
    for block in blocks:
        firsts: dict[frozenset, Instruction] = {}
        for i in block.code:
            is_product = i.op in (Op.MUL, Op.MUL_HIGH) and i.type in (Type.U32, Type.S32)
            if is_product and is_pure(i, writes) and literals.keys().isdisjoint(i.src):
                first = firsts.setdefault(frozenset(i.src), i)
                if first.op != i.op and len(first.dst) == 1:
                    first.op, first.dst, i.dst = Op.MUL_HIGH, first.dst + i.dst, ()
        block.code = [i for i in block.code if i.dst or i.op not in (Op.MUL, Op.MUL_HIGH)]


def combine(blocks: list[Block], literals: dict[Register, int], free: set[Instruction]) -> None:
    """Instructions take in those that feed them.

    What is taken in stays, until it turns out to be dead. Only a widening product is taken from another block.
    """
    writes = definitions(blocks)
    uses = Counter(register for i in instructions_of(blocks) for register in reads(i))
    products: dict[Register, Instruction] = {}
    for block in blocks:
        nearby: dict[Register, Instruction] = {}
        for i in block.code:
            for place, register in enumerate(i.src):
                inner = nearby.get(register) or products.get(register)
                if inner and i not in free and _absorb(i, place, inner, uses[register] == 1, literals):
                    break
            if is_pure(i, writes) and i.unit == Unit.ARITHMETIC and (is_integer(i) or i.op in (Op.COMPARE, Op.CVT)):
                nearby[i.dst[0]] = i
                if i.op == Op.MUL and BITS[i.source_type] < BITS[i.type]:
                    products[i.dst[0]] = i


def _absorb(i: Instruction, place: int, inner: Instruction, only_use: bool, literals: dict[Register, int]) -> bool:
    """Makes `i` do the work of `inner`, its source at `place`, if one machine instruction can."""
    others = i.src[:place] + i.src[place + 1 :]
    is_sum = i.op in (Op.ADD, Op.SUB) and is_integer(i) and len(i.src) == 2
    is_scaling = i.op in (Op.SHL, Op.MUL) and i.src[-1] in literals
    if is_sum and inner.op == Op.MUL:  # IMAD
        i.op, i.source_type = Op.FMA, inner.source_type
    elif is_sum and inner.op == Op.SHL and inner.src[1] in literals and BITS[i.type] < 64:  # LEA
        i.op, i.source_type = Op.ADD, inner.source_type
    elif i.op == inner.op == Op.CVT and is_integer(i) and Flag.INTEGRAL in inner.flags and not is_integer(inner):  # F2I
        i.source_type = inner.source_type
    elif is_scaling and is_integer(inner) and inner.op == Op.CVT and BITS[inner.source_type] == 32:  # IMAD.WIDE
        i.op, i.source_type = Op.MUL, inner.source_type
    elif only_use and i.op == Op.LOGIC and inner.op == Op.COMPARE and len(inner.src) == len(i.src) == 2:  # ISETP
        i.op, i.type, i.source_type = Op.COMPARE, inner.type, inner.source_type
    else:
        is_iadd3 = is_sum and inner.op in (Op.ADD, Op.SUB, Op.SHL) and len(inner.src) == 2
        is_lop3 = i.op == inner.op == Op.LOGIC and len({*inner.src, *others}) <= 3
        if not (only_use and (is_iadd3 or is_lop3)):
            return False
    i.src = tuple(dict.fromkeys(inner.src + others))
    return True
