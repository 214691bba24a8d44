"""A GPU, on which every kernel is launched."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from warpsim.engine.machine import Settings
from warpsim.hardware.model import Gpu
from warpsim.jit.subnormals import keeping_subnormals
from warpsim.program.invocation import Buffer, Invocation, number_at
from warpsim.program.program import (
    CLUSTERS,
    DYNAMIC_SHARED_BYTES,
    GRID,
    LAUNCH_NUMBER,
    LOCAL_MEMORY,
    PARAMETERS,
    POINTER_BYTES,
    SHARED_BYTES,
)
from warpsim.runtime.kernel import Call, Kernel
from warpsim.runtime.memory import GlobalMemory
from warpsim.runtime.recording import Recording
from warpsim.runtime.replay import Replay
from warpsim.runtime.timer import Timer


class Device:
    """It holds memory and the modules' variables from one launch to the next. Without `timing`, none is timed."""

    def __init__(self, gpu: Gpu, timing: Settings | None = None, memory: GlobalMemory | None = None) -> None:
        self.gpu = gpu
        self.timing = timing
        self.memory = memory or GlobalMemory()
        self._launches = 0
        self.forgiven: list[int] = []
        """The pcs at which the last launch with values went on past a race in shared memory."""
        self._variables: dict[tuple[Hashable, str], Buffer] = {}

    def run(self, calls: Sequence[Call], values: bool = True) -> Replay | None:
        """Launches them in order. With `values`, they change memory."""
        if not self.timing:
            if values:
                for call in calls:
                    self.execute(call)
            return None
        recordings = [self.record(call, values) for call in calls]
        return Replay(recordings, self.gpu, self.timing, Timer(self.gpu, self.timing).run(recordings))

    def execute(self, call: Call) -> None:
        with self.invoke(call) as invocation:
            self._execute(call, invocation)

    def record(self, call: Call, values: bool = True) -> Recording:
        """Values come before timing, since the kernel's own run tells better what is wrong with it than its tracer."""
        with self.invoke(call) as invocation:
            if not (tracer := call.kernel.tracer(invocation)):
                if values:
                    self._execute(call, invocation)
                return Recording(call, invocation, None, {})
            read = invocation.reached_from(tracer.read_pointers, tracer.program)
            before = {buffer.address: self.memory.view(buffer).copy() for buffer in read}
            touched = self._execute(call, invocation) if values else invocation.buffers
            recording = Recording(call, invocation, tracer, before)
            if self.timing and self.timing.warm_l2:
                return recording
            touched = sorted(touched, key=lambda buffer: self.memory.ages[buffer.address])
            return recording.alone_in_dram([*self._named(call, invocation.symbols), *touched])

    @keeping_subnormals()
    def _execute(self, call: Call, invocation: Invocation) -> list[Buffer]:
        """Returns the buffers that it has touched. What TMA writes is not followed, so they then count as written."""
        from warpsim.execute.execution import Execution  # slow to import

        executable, memory = call.kernel.executable, self.memory
        execution = Execution(
            executable,
            invocation,
            memory.contents(invocation.buffers),
            max_instructions=call.max_instructions,
            accepted=call.accepted_races,
            written=memory.written(invocation.buffers),
            forgives_shared=call.forgives_shared,
        )
        touched, self.forgiven = execution.run().touched, execution.forgiven
        if executable.rules.stores_by_tma:
            for buffer in touched:
                memory.mark_written(buffer.address, buffer.bytes)
        return touched

    def variable(self, kernel: Kernel, name: str, allocate: Callable[[str, int], Buffer] | None = None) -> Buffer:
        """A variable of the kernel's module. The first request allocates and initialises all that the kernel uses."""
        program, module = kernel.program, kernel.module
        if (module, name) not in self._variables:
            new = {key: value for key, value in program.variables.items() if (module, key) not in self._variables}
            allocate = allocate or self.memory.allocate
            self._variables |= {(module, key): allocate(key, len(value)) for key, value in new.items()}
            for key, contents in new.items():
                self.memory.view(self._variables[module, key])[:] = contents
            for holder, offset, size, target, first_byte in program.relocations:
                if holder in new:
                    address = target.offset + (self._variables[module, target.name].address if target.name else 0)
                    place = self.memory.view(self._variables[module, holder])[offset : offset + size]
                    place[:] = [(address >> (8 * (first_byte + byte))) & 0xFF for byte in range(size)]
        return self._variables[module, name]

    @contextmanager
    def invoke(self, call: Call) -> Iterator[Invocation]:
        """Binds a call to addresses. Its parameters and its local memory have buffers for as long as it lasts."""
        program, launch, memory = call.kernel.program, call.launch, self.memory
        symbols = {name: self.variable(call.kernel, name).address for name in program.variables}
        own = [memory.allocate_low(PARAMETERS, len(call.parameters))]
        memory.view(own[0])[:] = np.frombuffer(call.parameters, np.uint8)
        if program.local_bytes:
            frames = program.local_bytes * program.threads * math.prod(program.cluster)
            own.append(memory.allocate_low(LOCAL_MEMORY, frames, written=call.kernel.copies_unwritten_locals))
        clusters = (blocks // side for blocks, side in zip(launch.grid, program.cluster, strict=True))
        symbols |= zip((*GRID, *CLUSTERS), (*launch.grid, *clusters), strict=True)
        symbols |= {buffer.name: buffer.address for buffer in own}
        symbols[DYNAMIC_SHARED_BYTES] = launch.shared_bytes - launch.static_shared_bytes
        self._launches += 1
        symbols |= {SHARED_BYTES: launch.shared_bytes, LAUNCH_NUMBER: self._launches}
        invocation = Invocation(launch, call.parameters, symbols, sorted(set(self._named(call, symbols))))
        try:
            yield invocation if call.kernel.stays_within(invocation) else replace(invocation, buffers=[*memory.buffers])
        finally:
            for buffer in own:
                memory.free(buffer)

    def _named(self, call: Call, symbols: dict[str, int]) -> Iterator[Buffer]:
        """What the parameters point into, in their order, and then the variables and the launch's own buffers."""
        words = np.frombuffer(call.parameters, np.uint64, len(call.parameters) // POINTER_BYTES).tolist()
        names = (*call.kernel.program.variables, PARAMETERS, LOCAL_MEMORY)
        for address in *words, *(symbols[name] for name in names if name in symbols):
            if (number := number_at(self.memory.buffers, address)) is not None:
                yield self.memory.buffers[number]
