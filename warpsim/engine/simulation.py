"""The engine's processes: the SMs, the memory system, the dispatcher, the clock's governor and the recorder.

The SMs run ahead by a quantum, and then the others see what they sent. A quantum is no longer than the least time in
which one SM can affect another, so nothing that an SM does can depend on its length.
"""

from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import simpy

from warpsim.engine.dispatcher import Dispatcher
from warpsim.engine.machine import Machine
from warpsim.engine.memory.setup import set_clock
from warpsim.engine.memory.system import TURN, serve
from warpsim.engine.recorder import Recorder
from warpsim.engine.sampling.extrapolation import stretch_time, within_peaks
from warpsim.engine.sm_threads import SmThreads
from warpsim.engine.state import MAX_REQUESTS, NEVER
from warpsim.engine.trace import BLOCK_ROW, STEP_ROW, Trace
from warpsim.errors import KernelFaultError
from warpsim.hardware.model import SCHEDULERS
from warpsim.jit import specialise, threads
from warpsim.program.flags import LOCAL
from warpsim.program.instructions import Instruction
from warpsim.program.listing import place_of, unmet
from warpsim.program.opcodes import Pipe

QUANTA_PER_CLOCK_CHANGE = 16

Process = Generator[simpy.Event, Any, None]


class Simulation:
    def __init__(self, machine: Machine, report: Callable[[float], None]) -> None:
        self.machine, self.report = machine, report
        self.env = simpy.Environment()
        self.dispatcher = Dispatcher(self.env, machine)
        self.recorder = Recorder(self.env, machine)
        self.requests_sent = self.env.event()
        self.holds_answers = False
        self.clock_period = QUANTA_PER_CLOCK_CHANGE * machine.lookahead

    def run(self) -> Trace:
        """Closing the processes breaks the cycles that would keep the machine's memory until a garbage collection."""
        with ExitStack() as stack:
            sms = self._sms(SmThreads(self.machine, stack.enter_context(threads.pool())))
            processes = self.dispatcher.run(), self.recorder.run(), self._governor(), self._memory_system(), sms
            finished, *_ = [self.env.process(stack.enter_context(closing(process))) for process in processes]
            self.env.run(finished)
        return self._trace()

    def _sms(self, sms: SmThreads) -> Process:
        machine, env = self.machine, self.env
        while True:
            quantum = min(machine.quantum, self.clock_period - int(env.now) % self.clock_period)
            requests, notices, alive = sms.advance(int(env.now) + quantum)
            if requests := requests or self.holds_answers:
                self.requests_sent.succeed(int(env.now) + quantum)
            if notices:
                self.dispatcher.inbox.put(notices)
                self.report(self.dispatcher.finished_count / machine.launch.blocks)
            if not (requests or notices or alive):
                raise self._deadlock()
            yield env.timeout(quantum)

    def _memory_system(self) -> Process:
        machine = self.machine
        order = np.empty(len(machine.sms) * MAX_REQUESTS, TURN)
        state = machine.memories, machine.l2_entries, machine.sms, machine.tables, order
        answer = specialise(serve, *state, 0, 0)
        while True:
            end = yield self.requests_sent
            self.requests_sent = self.env.event()
            self.holds_answers = answer(*state, int(self.env.now), end)

    def _governor(self) -> Process:
        """Sets the clock by how busy the tensor pipes have just been. tcgen05 keeps its own count of that."""
        machine, before, multiplied = self.machine, np.zeros(2), 0.0
        while machine.clock.droop:
            yield self.env.timeout(self.clock_period)
            sample = self.recorder.totals(int(self.env.now))
            totals = np.array([sample["pipes"][Pipe.TENSOR], sample["stalls"].sum()])
            busy, resident = totals - before
            before = totals
            warps = self.dispatcher.resident_blocks * machine.launch.warps
            activity = busy / max(resident, 1) * warps / (SCHEDULERS * machine.gpu.sm.count)
            if total := machine.sms["units"]["mma_queue"]["busy_cycles"] @ machine.sampling.groups:
                activity = (total - multiplied) / (self.clock_period * machine.gpu.sm.count)
                multiplied = total
            set_clock(machine.memories[0], machine.gpu, machine.clock.mhz(activity))

    def _trace(self) -> Trace:
        machine, active = self.machine, self.dispatcher.active_cycles
        last_exit = max(self.dispatcher.last_end)
        draining = max(0, round(machine.memories["last_write"][0]) - last_exit)
        samples = self.recorder.finish(last_exit + draining)
        blocks = np.array(self.dispatcher.finished, BLOCK_ROW)
        cycles = round(active.max()) + draining
        active_cycles = float(active @ machine.sampling.groups)
        if not machine.sampling.is_whole:
            cycles, active_cycles = within_peaks(machine, samples[-1], cycles, active_cycles)
        if cycles > samples["cycle"][-1]:
            stretch_time(samples, blocks, cycles)
        tensor_activity = samples["pipes"][-1, Pipe.TENSOR] / (SCHEDULERS * machine.gpu.sm.count * cycles)
        events = machine.tables.events[: machine.chips[0]["event_count"]]
        return Trace(
            cycles=cycles,
            clock_mhz=machine.clock.mhz(tensor_activity),
            sm_count=machine.gpu.sm.count,
            max_warps=machine.gpu.sm.max_warps,
            active_cycles=active_cycles,
            block_rows=blocks,
            samples=samples,
            steps=_counts_by_instruction(machine),
            texts=machine.decoding.texts,
            notes=machine.decoding.remarks,
            events=_compacted(events, len(machine.tables.events)),
            drain_cycles=max(0, round(machine.memories["atomics"]["drained_at"][0]) - last_exit - draining),
            sampled=not machine.sampling.is_whole,
            events_complete=len(events) < len(machine.tables.events),
        )

    def _deadlock(self) -> KernelFaultError:
        """Describes the lowest block that is stuck."""
        machine, program = self.machine, self.machine.program
        (sm, slot), resident = min(self.dispatcher.running.items(), key=lambda item: item[1].blocks)
        warps = machine.sms[sm]["warps"][slot * program.warps : (slot + 1) * program.warps]
        mbarriers = machine.sms[sm]["units"]["members"][slot]["mbarriers"]
        lines = [
            f"  warp {number} waits at {place_of(program, pc - 1)}"
            + _unmet(program.instructions[pc - 1], mbarriers, number)
            for number, pc in warps[warps["counted_until"] != NEVER][["number", "pc"]].tolist()
        ]
        return KernelFaultError("\n".join([f"deadlock in block {resident.blocks[0]}:", *lines]))


def _counts_by_instruction(machine: Machine) -> np.ndarray:
    """Each thread has counted in a copy of its own."""
    instructions = machine.tables.instructions
    facts = {
        "phase": machine.decoding.phases,
        "op": instructions["op"],
        "local": (instructions["flags"] & LOCAL) != 0,
        "pipe": machine.tables.decoded["pipe"],
    }
    rows = np.zeros(len(instructions), STEP_ROW)
    for name in STEP_ROW.names or ():
        rows[name] = facts[name] if name in facts else sum(tables.decoded[name] for _, tables in machine.copies)
    return rows


def _compacted(rows: np.ndarray, capacity: int) -> np.ndarray:
    """Lets go of a buffer that is mostly empty. NumPy copies bytes several times as fast as records."""
    return rows if 2 * len(rows) > capacity else rows.view(np.uint8).copy().view(rows.dtype)


def _unmet(instruction: Instruction, mbarriers: np.ndarray, warp: int) -> str:
    awaited = mbarriers[(((mbarriers["waiters"] >> warp) & 1) == 1) & (mbarriers["address"] >= 0)]
    return "".join(unmet(instruction.note, mbarrier) for mbarrier in awaited)
