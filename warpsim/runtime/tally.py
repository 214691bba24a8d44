"""A run of a launch that computes only its paths, to count each block's work."""

import numpy as np

from warpsim.engine.sampling.survey import Tally
from warpsim.execute.address_space import Contents
from warpsim.execute.execution import Execution
from warpsim.program.invocation import Invocation
from warpsim.runtime.kernel import Call


def tallying(call: Call, invocation: Invocation, memory: Contents) -> tuple[Execution, Tally]:
    """An execution that has yet to run, and the tally that it fills."""
    counter = call.kernel.tracer(invocation, tally=True)
    assert counter
    words = np.zeros(2 * call.launch.blocks, np.int64)
    execution = Execution(counter, invocation, memory, max_instructions=call.max_instructions, address_trace=words)
    return execution, Tally(longest=words[::2], total=words[1::2])
