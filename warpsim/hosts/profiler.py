"""Runs, checks, times and lists the launches of one process."""

import functools
import hashlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from warpsim.analysis.accuracy import measured_error
from warpsim.analysis.launches import Row
from warpsim.analysis.metrics import kernel_seconds
from warpsim.api.launching import MAX_INSTRUCTIONS, result_of
from warpsim.api.modes import device_for
from warpsim.api.profile import Profile
from warpsim.api.result import Result
from warpsim.errors import LaunchError, WarpsimError
from warpsim.execute.sanitizer.checks import lines_of
from warpsim.hardware.occupancy import Launch
from warpsim.hosts.journal import Journal
from warpsim.hosts.options import Options
from warpsim.hosts.repeats import Repeats
from warpsim.hosts.shelf import Shelf
from warpsim.program.listing import place_of
from warpsim.runtime.kernel import Call
from warpsim.runtime.module import PtxKernel
from warpsim.runtime.recording import Recording
from warpsim.runtime.replay import Replay
from warpsim.runtime.survey import MAX_GRID_WARPS
from warpsim.runtime.timer import Timer
from warpsim.scenario.loading import gpu_of
from warpsim.views.profile import launches, shortened

MAX_LAUNCHES, MAX_FAULTS = 100_000, 20
"""The most that a profile lists."""
LONGEST_NAME = 160
MOST_NAMED = 8
"""How many of the kernels that were not selected a note names."""


def empty_profile(options: Options) -> Profile:
    gpu = gpu_of(scenario := options.scenario())
    accuracy = measured_error(gpu, "ptx", options.timing, scenario) if options.timing else ""
    return Profile(gpu.title, options.timing, gpu.timing_basis, accuracy)


class Profiler:
    """Kernels work in place on what has been attached to its `memory`. Threads take turns."""

    def __init__(self, options: Options, journal: Journal | None = None) -> None:
        self.options = options
        self.journal = journal
        self.scenario = options.scenario()
        self.gpu, self.profile = gpu_of(self.scenario), empty_profile(options)
        self.device = device_for(self.scenario, self.gpu, options.timing or "fast")
        self.memory, self._lock = self.device.memory, threading.RLock()
        assert self.device.timing
        self._settings = self.device.timing
        self._timer = Timer(self.gpu, self.device.timing)
        self._shelf, self._repeats = Shelf(self.profile._results), Repeats()
        self._runs, self._matching, self._listed = count(), count(), set[int]()
        self._launches, self._seconds, self._missed_time, self._times_all = 0, 0.0, False, False
        self._passed_over = Counter[str]()

    @classmethod
    def from_environment(cls) -> "Profiler | None":
        """For a process that `warpsim profile` has started. One that is forked needs a new one."""
        return cls(journal.options, journal) if (journal := Journal.from_environment()) else None

    def launch(
        self,
        kernel: PtxKernel,
        launch: Launch,
        parameters: bytes,
        name: str | None = None,
        forgives_shared: bool = False,
        explain: Callable[[WarpsimError], None] = lambda error: None,
    ) -> None:
        """`name` is for people. What goes wrong is recorded, after `explain` has added to it, and then raised."""
        name = name or kernel.name
        with self._lock:
            self._launches += 1
            try:
                self._launch(self._call(kernel, launch, parameters)._replace(forgives_shared=forgives_shared), name)
            except WarpsimError as error:
                explain(error)
                error.from_command = self.journal is not None
                self.fail(f"{_brief(name)}, launch {self._launches - 1} of the program: {error}")
                raise

    def trial(self, kernel: PtxKernel, launch: Launch, parameters: bytes) -> float:
        """Its seconds by fast timing, from a cold L2. It changes no memory, and is not listed."""
        with self._lock:
            recording = self.device.record(self._call(kernel, launch, parameters), values=False)
            settings = replace(self._settings, fast=True, warm_l2=False, traced_sms=(), max_events=0)
            return kernel_seconds(Timer(self.gpu, settings).time(recording), self.gpu)

    @contextmanager
    def timing_all(self) -> Iterator[None]:
        """Launches within it advance the clock, even those that the options leave untimed."""
        before, self._times_all = self._times_all, True
        try:
            yield
        finally:
            self._times_all = before

    def read_clock(self) -> float:
        """The seconds that all launches so far have taken."""
        if self._missed_time:
            self.note("The program read the GPU's clock, on which a launch that is not timed takes only its overhead.")
        return self._seconds

    def note(self, sentence: str) -> None:
        if sentence not in self.profile.notes:
            self.profile.notes.append(sentence)
            self._journal("note", sentence)

    def fail(self, message: str) -> None:
        if len(self.profile.faults) < MAX_FAULTS:
            self.profile.faults.append(message)
            self._journal("fault", message)

    def close(self) -> None:
        """Hands the command each kernel's verdict, and the results if it wants them."""
        if self._passed_over and not self.profile.rows:
            named = [f"{launches(n)} of {shortened(name)}" for name, n in self._passed_over.most_common(MOST_NAMED)]
            more = "; and others" if len(self._passed_over) > MOST_NAMED else ""
            self.note(f"Not selected: {'; '.join(named)}{more}.")
        if journal := self.journal:
            for run in sorted(self.profile._results if journal.wanted == "all" else self._shelf.slowest_runs):
                result = self.profile._with_verdicts([run])[run]
                if result.verdict:
                    journal.write("bound", [run, result.verdict.bound])
                if journal.wanted:
                    journal.keep(run, result)

    def _call(self, kernel: PtxKernel, launch: Launch, parameters: bytes) -> Call:
        """The lines at which races are accepted may be those of other kernels."""
        if (warps := launch.blocks * launch.warps) > MAX_GRID_WARPS:
            raise LaunchError(f"the grid has {warps} warps, and the limit is {MAX_GRID_WARPS}")
        if not isinstance(accepted := self.scenario.accept_races or False, bool):
            accepted = list(set().union(*lines_of(kernel.program)).intersection(accepted))
        return Call(kernel, launch, parameters, self.scenario.max_instructions or MAX_INSTRUCTIONS, accepted)

    def _launch(self, call: Call, name: str) -> None:
        listed = self.options.matches(name) and self.options.selects(next(self._matching))
        if not listed:
            self._passed_over[name] += 1
            self.note("The launches that were not selected ran and were checked, but are not listed.")
        elif not (listed := len(self.profile.rows) < MAX_LAUNCHES):
            self.note(f"Only the first {MAX_LAUNCHES:,} launches are listed.")
        if self._times_all or (self.options.timing and (listed or self._settings.warm_l2)):
            recording = self.device.record(call)
        else:
            self.device.execute(call)
            recording = None
        for pc in self.device.forgiven[:1]:
            self.note(
                f"The compiler left a race or an uninitialised read in the shared memory of {_brief(name)}, so a GPU's "
                f"values may at times differ. It is at {place_of(call.kernel.program, pc)}"
            )
        row, result = self._measured(call, _brief(name), recording)
        self._seconds += row.seconds or self.gpu.dispatch.kernel_ns * 1e-9
        self._missed_time |= not row.seconds
        if listed:
            self._list(row, result, recording.nbytes if recording else 0)

    def _measured(self, call: Call, name: str, recording: Recording | None) -> tuple[Row, Callable[[], Result]]:
        """A launch like an earlier one gets its row. From a warm L2, none is like another."""
        kernel = call.kernel
        result = functools.cache(partial(self._result, call, name, recording))
        assert isinstance(kernel, PtxKernel)

        def measure() -> Row:
            return Row.of(result(), _digest(kernel.text, kernel.name), next(self._runs), kernel.geometry.block)

        is_warm = recording and self._settings.warm_l2
        return measure() if is_warm else self._repeats.row(name, call, recording, measure), result

    def _result(self, call: Call, name: str, recording: Recording | None) -> Result:
        """The program goes on past a launch that can't be timed, since its values are right."""
        replay, self._timer.cycle, self._timer.events = None, 0, 0
        try:
            if recording:
                replay = Replay([recording], self.gpu, self._settings, self._timer.time(recording))
        except WarpsimError as error:
            self.note(f"{name} could not be timed: {str(error).splitlines()[0]}")
        assert isinstance(call.kernel, PtxKernel)
        scenario = self.scenario.model_copy(update={"grid": call.launch.grid, "block": call.kernel.geometry.block})
        timing = (self.options.timing or "fast") if replay else None
        return result_of(scenario, call.kernel, call.launch, "lanes", timing, replay, name=name)

    def _list(self, row: Row, result: Callable[[], Result], size: int) -> None:
        if row.run not in self._listed:
            self._listed.add(row.run)
            self._journal("row", row._asdict())
        self._journal("launch", row.run)
        self.profile.rows.append(row)
        self._shelf.put(row, result, size)
        if (earlier := self._shelf.promote(row)) and self.journal and self.journal.wanted:
            self.journal.drop(earlier.run)
            self.journal.keep(row.run, replace(self.profile[-1], _replay=None))  # its verdict waits for the end

    def _journal(self, kind: str, contents: Any) -> None:
        if self.journal:
            self.journal.write(kind, contents)


def _brief(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


@functools.lru_cache(maxsize=64)
def _digest(text: str, entry: str) -> str:
    return hashlib.sha256(f"{entry}\n{text}".encode(errors="replace")).hexdigest()[:12]
