"""Makes a mul and an add into an fma where ptxas does, which changes the bits. See docs/internals/scalar.md."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from warpsim.isa.formats import Type
from warpsim.program.flags import Flag
from warpsim.program.flow import Block, definitions, live_out, predecessors
from warpsim.program.instructions import Instruction, Register, reads
from warpsim.program.modes import MAGNITUDE, NEGATED
from warpsim.program.opcodes import Op, Unit
from warpsim.ptx.lowering.emitter import Emitter
from warpsim.ptx.lowering.words import Kind

_MUST_AGREE = Flag.FLUSH | Flag.PACKED


@dataclass(eq=False)
class _Product:
    mul: Instruction
    region: int | None
    """Where its sums must be. None for a product by a constant or a parameter, whose sums may be anywhere."""
    sums: int = 0
    fusable: bool = True
    """Until something needs it rounded."""
    factors: tuple[Register, ...] = ()


class _Term(NamedTuple):
    product: _Product
    negated: bool = False
    is_magnitude: bool = False
    """That of a square is the square, unless it is to be negated."""


_Sums = dict[Instruction, list[_Term | None]]
"""The product, if any, that is each operand of each sum."""


def fuse(e: Emitter, blocks: list[Block], constants: set[Register]) -> None:
    """The products stay, for dead-code removal to find."""
    writes = definitions(blocks)
    replacements: dict[Instruction, list[Instruction]] = {}
    for total, place, term in _choices(_Search(e, constants, writes).run(blocks)):
        _keep_factors(e, term.product, writes, replacements)
        replacements[total] = _fused(e, total, place, term.product, term.negated)
    for block in blocks:
        block.code = [new for i in block.code for new in replacements.get(i, [i])]


def _choices(sums: _Sums) -> Iterator[tuple[Instruction, int, _Term]]:
    """Products with one sum go first. Each sum takes the product with fewer sums, or else its first."""
    pending = dict(sums)
    for only_single in True, False:
        for total, terms in list(pending.items()):
            candidates = [(term.product.sums, n, term) for n, term in enumerate(terms) if term and term.product.fusable]
            if candidates and (min(candidates)[0] == 1 or not only_single):
                _, place, term = min(candidates)
                if addend := pending.pop(total)[1 - place]:
                    addend.product.fusable = False
                yield total, place, term


class _Search:
    """Follows each product to its uses. A region is what ptxas has as one basic block."""

    def __init__(self, e: Emitter, constants: set[Register], writes: Counter[Register]) -> None:
        self.e, self.constants, self.writes = e, constants, writes
        self.at_hand = constants | e.givens.keys()
        """What an instruction can read with no register: a literal, a parameter, or constant memory."""
        self.held: dict[Register, _Term] = {}
        self.sums: _Sums = {}
        self.region = 0

    def run(self, blocks: list[Block]) -> _Sums:
        live, before = live_out(blocks), predecessors(blocks)
        for previous, block in zip([None, *blocks], blocks, strict=False):
            if previous and (before[block] != [previous] or previous.taken):
                self._leave(live[previous])
            for i in block.instructions:
                self._visit(i)
        return self.sums

    def _leave(self, live: int) -> None:
        """Only a register that is written once can be followed past a branch."""
        self.region += 1
        for register in [register for register in self.held if self.writes[register] > 1]:
            self.held.pop(register).product.fusable &= not (live >> register) & 1

    def _visit(self, i: Instruction) -> None:
        terms = [self.held.get(register) for register in reads(i)]
        products = [term.product for term in terms if term]
        for product in products:
            product.fusable &= product.region in (None, self.region)
        result = _through(self.e, i, terms[0]) if terms and terms[0] and i.guard is None else None
        if _is_fusable_sum(i, products):
            if i.op == Op.SUB and terms[1] and terms[1].is_magnitude:
                terms[1].product.fusable = False
            self.sums[i] = terms[:2]
            for product in products:
                product.sums += 1
        elif not result:
            for product in products:
                product.fusable = False
            if i.op == Op.MUL and Flag.MAY_FUSE in i.flags and i.guard is None and Flag.SATURATE not in i.flags:
                result = _Term(_Product(i, self.region if self.at_hand.isdisjoint(i.src) else None))
        for register in i.dst:
            if (old := self.held.pop(register, None)) and i.guard is not None:
                old.product.fusable = False
        if result:
            self.held[i.dst[0]] = result
        if (i.op == Op.MOV or Flag.CONSTANT in i.flags) and self.at_hand.issuperset(reads(i)):
            self.at_hand.update(register for register in i.dst if self.writes[register] == 1)
        self.region += _branches(i, self.constants)


def _is_fusable_sum(i: Instruction, products: list[_Product]) -> bool:
    agree = all(p.mul.type == i.type and not (p.mul.flags ^ i.flags) & _MUST_AGREE for p in products)
    return Flag.MAY_FUSE in i.flags and i.op != Op.MUL and agree and len(set(products)) == len(products)


def _branches(i: Instruction, constants: set[Register]) -> bool:
    """Whether ptxas has a branch here when it fuses: round a guarded access, or to a division's or root's slow path."""
    if i.unit != Unit.ARITHMETIC:
        return i.guard is not None and i.guard not in constants
    if i.op not in (Op.DIV, Op.REM, Op.FUNCTION) or constants.issuperset(i.src):
        return False
    if i.type.format.is_float:
        return Flag.APPROXIMATE not in i.flags or (i.type == Type.F64 and Flag.FLUSH not in i.flags)
    return i.type.format.bits == 64


def _kind(i: Instruction) -> Kind:
    return Kind(i.type.format, 2 if Flag.PACKED in i.flags else 1)


def _through(e: Emitter, i: Instruction, term: _Term) -> _Term | None:
    """What `i` makes of a product, if it is a copy, a negation, or the magnitude of a square.

    ptxas doesn't see through neg.bf16x2, nor through .ftz unless that follows an f32 product that flushes.
    """
    mul = term.product.mul
    if i.op == Op.MOV:
        return term
    if i.op != Op.LOGIC or e.literals.get(i.src[-1]) != _kind(mul).sign_bits:
        return None
    flushes_again = Flag.FLUSH in i.flags and not (Flag.FLUSH in mul.flags and mul.type == Type.F32)
    if flushes_again or (i.type == Type.BF16 and Flag.PACKED in i.flags):
        return None
    if i.mode == NEGATED:
        return None if term.is_magnitude else _Term(term.product, not term.negated)
    return _Term(term.product, is_magnitude=True) if i.mode == MAGNITUDE and mul.src[0] == mul.src[1] else None


def _keep_factors(
    e: Emitter, product: _Product, writes: Counter[Register], replacements: dict[Instruction, list[Instruction]]
) -> None:
    """A factor that may be overwritten before the sum is copied."""
    if not product.factors:
        mul = product.mul
        product.factors = tuple(e.new() if writes[factor] > 1 else factor for factor in mul.src)
        pairs = zip(product.factors, mul.src, strict=True)
        replacements[mul] = [
            *(replace(mul, op=Op.MOV, dst=(new,), src=(old,)) for new, old in pairs if new != old),
            mul,
        ]


def _fused(e: Emitter, total: Instruction, place: int, product: _Product, negated: bool) -> list[Instruction]:
    sources = [*product.factors, total.src[1 - place]]
    subtracts = total.op == Op.SUB
    kind = _kind(total)
    code = []
    for index, flips in (0, negated != (subtracts and place == 1)), (2, subtracts and place == 0):
        if flips:
            flipped, operands = e.new(), (sources[index], e.literal(kind.sign_bits))
            code.append(
                replace(total, op=Op.LOGIC, dst=(flipped,), src=operands, mode=NEGATED, flags=kind.flags, guard=None)
            )
            sources[index] = flipped
    return [*code, replace(total, op=Op.FMA, src=tuple(sources))]
