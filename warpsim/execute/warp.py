"""Instructions in which the lanes of a warp see one another, or learn who they are."""

import numpy as np

from warpsim.execute.lanes import gather, meet, meet_all, move_on, park
from warpsim.execute.lsu.elements import combine
from warpsim.execute.masks import LANE_NUMBERS, has_lane, lanes_equal, take_lane, write_lanes
from warpsim.execute.sanitizer.kinds import Fault, raise_fault
from warpsim.execute.state import Code
from warpsim.isa.atoms import WARP_SIZE
from warpsim.isa.bits import LOW_WORD
from warpsim.jit import Record, i64, inline, routine
from warpsim.jit.intrinsics import trailing_zeros
from warpsim.jit.vectors import Vector, astype, lanes_less, load, splat, store, where_lanes, where_less
from warpsim.program.modes import Shuffle
from warpsim.program.opcodes import Op


@routine
def run_across_lanes(i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, code: Code) -> None:
    out = block.results
    if i.op == Op.FROM_PATTERN:
        for lane in range(WARP_SIZE):
            out[lane] = (code.patterns[i.index, 0, warp.number * WARP_SIZE + lane] + i.count) & LOW_WORD
    elif i.op == Op.FROM_UNIFORM or i.op == Op.ACTIVE_MASK:
        store(out, splat(warp.uniforms[i.a] if i.op == Op.FROM_UNIFORM else lanes, np.int64))
    elif i.op == Op.MOVMATRIX:
        meet_all(warp)
        _transpose(registers[code.operands[i.src]], out)
    else:
        if lanes:
            _run_collective(i, lanes, block, warp, registers, code)
        return
    write_lanes(registers[code.operands[i.dst]], lanes, out)


@routine
def _run_collective(i: Record, lanes: int, block: Record, warp: Record, registers: np.ndarray, code: Code) -> None:
    """Lanes go on once all their members that have not exited are at an instruction of this kind, here or elsewhere."""
    for place in range(i.end - i.src):
        store(block.sources[place], load(registers[code.operands[i.src + place]]))
    partners = _partners(i, block, warp, registers, code) if warp.gathered & ~warp.active else 0
    members = block.sources[i.end - i.src - 1]
    block.accepts = code.rules[warp.pc].accepted
    ready = _complete_groups(block, warp, lanes, partners, members)
    if ready and i.src > i.dst:
        _compute(i, ready, block, warp, members)
        _deliver(i, lanes & ready, block, registers, code.operands)
        others = partners & ready
        while others:
            lane, others = take_lane(others)
            _deliver(code.instructions[warp.parked[lane]], 1 << lane, block, registers, code.operands)
    warp.gathered &= ~ready
    if partners & ready:
        move_on(warp, partners & ready)
    if lanes & ~ready:
        park(warp, warp.active & (ready | ~lanes), warp.pc + 1)
        gather(warp)


@routine
def _partners(i: Record, block: Record, warp: Record, registers: np.ndarray, code: Code) -> int:
    """The lanes that have gathered at instructions like `i`. Their sources join those of its own lanes."""
    partners = 0
    for lane in range(WARP_SIZE):
        if has_lane(warp.gathered & ~warp.active, lane):
            other = code.instructions[warp.parked[lane]]
            if other.op == i.op and other.mode == i.mode:
                partners |= 1 << lane
                for place in range(other.end - other.src):
                    block.sources[place, lane] = registers[code.operands[other.src + place], lane]
    return partners


@inline
def _complete_groups(block: Record, warp: Record, lanes: int, partners: int, members: np.ndarray) -> int:
    """Lanes with one mask are a group. Returns those of the groups that lack nobody."""
    ready, pending = 0, lanes
    while pending:
        lane = trailing_zeros(pending)
        mask = members[lane] & LOW_WORD
        group = (lanes | partners) & lanes_equal(load(members) & LOW_WORD, mask)
        if group & ~mask:
            raise_fault(block, warp, Fault.OUTSIDE_MASK, trailing_zeros(group & ~mask), mask, False)
        elif lanes & mask & ~group:
            raise_fault(block, warp, Fault.MASKS_DIFFER, lane, mask, False)
            block.fault.other_agent = trailing_zeros(lanes & mask & ~group)
        elif not warp.live & mask & ~group:
            ready |= group
            meet(warp, group)
        pending &= ~group
    return ready


@inline
def _compute(i: Record, lanes: int, block: Record, warp: Record, members: np.ndarray) -> None:
    """The first result goes to `block.results`, and a second takes the place of the second source."""
    if i.op == Op.SHUFFLE:
        _shuffle(i.mode, lanes, block, warp)
    elif i.op == Op.ELECT:
        for lane in range(WARP_SIZE):
            block.sources[1, lane] = trailing_zeros(members[lane] & lanes)
            block.results[lane] = lane == block.sources[1, lane]
    else:
        _combine_members(i, lanes, block.sources[0], members, block.results)


@routine
def _deliver(i: Record, lanes: int, block: Record, registers: np.ndarray, operands: np.ndarray) -> None:
    write_lanes(registers[operands[i.dst]], lanes, block.results)
    if i.src - i.dst > 1:
        write_lanes(registers[operands[i.dst + 1]], lanes, block.sources[1])


@inline
def _shuffle(mode: int, lanes: int, block: Record, warp: Record) -> None:
    """A lane whose choice lies outside its segment gets its own value, and a second result of 0.

    Scans and sums read lanes that take no part, and drop what they get. A butterfly or a broadcast has no such excuse.
    """
    values = block.sources[0]
    choices = block.sources[1]
    bounds = block.sources[2]
    members = block.sources[3]
    store(values, where_lanes(~lanes, 0, load(values)))
    first = choices[trailing_zeros(lanes)]
    broadcasts = mode == Shuffle.IDX and first < WARP_SIZE and not lanes & ~lanes_equal(load(choices), first)
    needed = warp.live if broadcasts or mode == Shuffle.BFLY else 0
    own = _words(LANE_NUMBERS)
    choice = _words(choices) & 31
    limits = _words(bounds)
    segment = (limits >> 8) & 31
    bound = (own & segment) | (limits & 31 & ~segment)
    if mode == Shuffle.UP or mode == Shuffle.DOWN:
        source = own - choice if mode == Shuffle.UP else own + choice
    else:
        source = own ^ choice if mode == Shuffle.BFLY else (own & segment) | (choice & ~segment)
    inside = where_less(source - bound if mode == Shuffle.UP else bound - source, 0, 0, 1)
    source = where_less(inside, 1, own, source)
    strays = lanes & warp.active & lanes_less(((~_words(members) & needed) >> source) << 31, 0)
    store(choices, astype(source, np.int64))
    if strays and block.fault.kind == Fault.NONE:
        lane = trailing_zeros(strays)
        raise_fault(block, warp, Fault.SOURCE_OUTSIDE_MASK, lane, members[lane] & LOW_WORD, False)
        block.fault.other_agent = choices[lane]
    for lane in range(WARP_SIZE):
        block.results[lane] = values[choices[lane] & 31]
    store(choices, astype(inside, np.int64))


@inline
def _words(register: np.ndarray) -> Vector:
    return astype(load(register), np.int32)


@inline
def _transpose(values: np.ndarray, out: np.ndarray) -> None:
    for lane in range(WARP_SIZE):
        g, t = lane >> 2, lane & 3
        low = values[8 * t + g // 2] >> (g % 2 * 16)
        high = values[8 * t + 4 + g // 2] >> (g % 2 * 16)
        out[lane] = (low & 0xFFFF) | ((high & 0xFFFF) << 16)


@inline
def _combine_members(i: Record, lanes: int, values: np.ndarray, members: np.ndarray, out: np.ndarray) -> None:
    """BALLOT, MATCH or REDUX, over each lane's members that are here."""
    for lane in range(WARP_SIZE):
        if lane and members[lane] == members[lane - 1] and i.op != Op.MATCH:
            out[lane] = out[lane - 1]
            continue
        result, first = 0, True
        for other in range(WARP_SIZE):
            if not has_lane(lanes & members[lane], other):
                continue
            if i.op == Op.REDUX:
                result = values[other] if first else combine(i64(i.mode), i64(i.type), False, 4, result, values[other])
            else:
                result |= i64(values[other] == (values[lane] if i.op == Op.MATCH else 1)) << other
            first = False
        out[lane] = result
