"""DRAM: one queue for its bandwidth, and behind it channels, and banks that open rows and stop to refresh."""

from warpsim.engine.memory.state import WAITING_ROWS, queue, scatter
from warpsim.engine.state import SECTOR_COUNTS, SECTORS_PER_LINE, WHOLE_LINE
from warpsim.jit import Record, i64, inline


@inline
def widened(memory: Record, sectors: int, request: Record) -> int:
    """L2 may be filled in aligned pairs of sectors, and on a hint with the whole line."""
    if request.prefetch:
        return WHOLE_LINE
    return sectors | ((sectors & 0b0101) << 1) | ((sectors & 0b1010) >> 1) if memory.fills_pairs else sectors


@inline
def fetch(memory: Record, line: int, copy: Record, wanted: int, request: Record, now: float) -> float:
    """Brings sectors into a copy in L2, and returns their turn in DRAM's queue, or 0 if they were there.

    A read waits longer, the more of its time DRAM spends on writes.
    """
    missing, turn = wanted & ~i64(copy.sectors), 0.0
    if missing:
        fetched = widened(memory, missing, request) & ~i64(copy.sectors)
        memory.missed_sectors += SECTOR_COUNTS[missing] * request.weight * memory.scale
        memory.dram_read_sectors += SECTOR_COUNTS[fetched] * request.weight * memory.scale
        burst = max(SECTOR_COUNTS[fetched], memory.least_burst)
        if copy.sectors and copy.arrival > request.cycle:  # it joins the rest of its line, which has paid for a burst
            burst = max(SECTOR_COUNTS[fetched | copy.sectors] - memory.least_burst, 0.0)
        turn = queue(memory.dram, burst, request.cycle)
        row = (line * memory.scale) >> memory.row_shift
        start = max(_open_row(memory, row, turn), _channel_turn(memory, row, burst, turn), now)
        start += min(_write_share(memory, request.cycle), 1.0) * memory.write_stall
        copy.arrival = start + _refresh_wait(memory, line * memory.scale, start) + memory.dram_latency
        copy.sectors |= fetched
    return turn


@inline
def write_back(memory: Record, sectors: float, request: Record) -> None:
    """The sectors were counted with their lines' weights. Only one line's worth of each takes simulated time."""
    memory.dram_write_sectors += sectors * request.weight * memory.scale / request.stretch
    done = queue(memory.dram, sectors / request.stretch, request.cycle)
    busy = sectors / request.stretch * memory.dram.cycles_each
    memory.write_share = _write_share(memory, request.cycle) + busy / memory.write_window
    memory.written_at = request.cycle
    for number in range((i64(sectors / request.stretch) // SECTORS_PER_LINE) >> memory.row_shift):
        bank = memory.dram_banks[i64(scatter(request.cycle + number, 2) * memory.dram_bank_count)]
        _open_next(memory, bank, -1, done)


@inline
def _write_share(memory: Record, now: float) -> float:
    """A running average."""
    return memory.write_share / (1 + (now - memory.written_at) / memory.write_window)


@inline
def _channel_turn(memory: Record, row: int, burst: float, turn: float) -> float:
    """A channel can have a queue well before DRAM is full. The hash deals each run of rows round all of them."""
    count = memory.channel_count
    channel = memory.channels[(row + i64(scatter(row // count, 1) * count)) % count]
    return queue(channel, burst, turn) - burst * channel.cycles_each


@inline
def _open_row(memory: Record, row: int, turn: float) -> float:
    """Banks go by turns in DRAM's queue, which are in order. A request that leaves its SM late holds up no other.

    The controller serves together all that wait for one row, however they arrived.
    """
    bank = memory.dram_banks[i64(scatter(row, 1) * memory.dram_bank_count)]
    for place in range(WAITING_ROWS):
        if bank.rows[place] == row and (place == bank.latest or bank.opened_at[place] + memory.row_cycle > turn):
            opened_at = max(turn, bank.opened_at[place])
            if place == bank.latest:
                bank.opened_at[place] = opened_at
            return opened_at
    return _open_next(memory, bank, row, turn)


@inline
def _open_next(memory: Record, bank: Record, row: int, turn: float) -> float:
    opened_at = max(turn, bank.opened_at[bank.latest] + memory.row_cycle)
    bank.latest = (bank.latest + 1) % WAITING_ROWS
    bank.rows[bank.latest], bank.opened_at[bank.latest] = row, opened_at
    return opened_at


@inline
def _refresh_wait(memory: Record, line: int, now: float) -> float:
    """The longest, of the lines that this one stands for."""
    longest = 0.0
    for other in range(memory.scale):
        longest = max(longest, _refreshing(memory, scatter((line >> memory.row_shift) + other, 1), now))
    return longest


@inline
def _refreshing(memory: Record, phase: float, now: float) -> float:
    """How much longer."""
    periods = now / memory.refresh_period + phase
    return max(0.0, memory.refresh - (periods - i64(periods)) * memory.refresh_period)
