"""A launch leaves the same memory, prints the same and ends in the same fault, on any number of threads."""

import _thread
import threading
import time
from typing import NamedTuple

import numpy as np
import pytest

import warpsim
from tests.ptx.kernels import FIRST_LINE, kernel, launch
from warpsim.execute import resident, team
from warpsim.execute.team import Team
from warpsim.hardware.catalogue import load_gpu
from warpsim.jit import threads
from warpsim.ptx.lowering.emitter import Geometry
from warpsim.runtime.device import Device
from warpsim.runtime.kernel import Call
from warpsim.runtime.module import load_module

BLOCKS = 40
WORDS = 32 * BLOCKS
START = """mov.u32 %r10, %ctaid.x; mad.lo.u32 %r11, %r10, 32, %r0; setp.eq.u32 %p7, %r0, 0;
    mad.wide.u32 %rd2, %r11, 4, %rd0; mad.wide.u32 %rd3, %r11, 4, %rd1;"""
"""%r10 is the block, %r11 the thread in the grid, and %rd2 and %rd3 point at its words."""
DOUBLE = "ld.global.u32 %r2, [%rd2]; add.u32 %r2, %r2, %r2; st.global.u32 [%rd2], %r2;"


class Run(NamedTuple):
    succeeded: bool
    busy_threads: int


@pytest.fixture
def teams(monkeypatch):
    """How each team has fared. All call for help at once, and each thread waits for the others to get work too."""
    runs, run, next_share = [], Team.run, Team._next_share

    def noted(self):
        succeeded = run(self)
        runs.append(Run(succeeded, sum(member.instructions > 0 for member in self.residents)))
        return succeeded

    def fairly(self):
        share = next_share(self)
        vars(self).setdefault("takers", set()).add(threading.get_ident())
        while len(self.takers) < 2 and self._dealt < self.clusters and not self._has_given_up:
            time.sleep(0.001)
        return share

    monkeypatch.setattr(team, "FEW_INSTRUCTIONS", 0)
    monkeypatch.setattr(team, "WORTH_SHARING", 0)
    monkeypatch.setattr(team, "FIRST_STEP", 1)
    monkeypatch.setattr(Team, "run", noted)
    monkeypatch.setattr(Team, "_next_share", fairly)
    return runs


@pytest.fixture
def on_any_threads(monkeypatch, teams):
    """Runs something on 1, 2, 3 and 7 threads, and returns what it gives on all."""

    def compare(work):
        results = []
        for count in 1, 2, 3, 7:
            monkeypatch.setattr(threads, "count", lambda count=count: count)
            results.append(work())
        assert results[1:] == results[:1] * 3
        return results[0]

    return compare


@pytest.fixture
def outcome(on_any_threads, capsys):
    """A kernel's two arrays, what it prints, and its fault. The arrays start as 0, 1, 2 and so on, and as zeros."""

    def run(body, words=WORDS, **options):
        def once():
            x, y, fault = np.arange(words, dtype=np.uint32), np.zeros(words, np.uint32), ""
            try:
                launch(START + body, x, y, blocks=BLOCKS, **options)
            except warpsim.WarpsimError as error:
                fault = str(error)
            return x.tolist(), y.tolist(), capsys.readouterr().out, fault

        return on_any_threads(once)

    return run


def call_on(device, body, x):
    example = load_module(kernel(START + body), device.gpu).kernel(None, Geometry((32, 1, 1)), (BLOCKS, 1, 1), 32)
    return Call(example, example.fit((BLOCKS, 1, 1)), x.address.to_bytes(8, "little") * 2)


def fault_in_place(body, written=True):
    """The fault, and what it leaves in the first array and in that one's flags. `warpsim.launch` would keep neither."""
    device = Device(load_gpu("h100"))
    x = device.memory.allocate("x", 4 * WORDS, written=written)
    words = device.memory.view(x).view(np.uint32)
    words[:] = range(WORDS)
    with pytest.raises(warpsim.WarpsimError) as error:
        device.execute(call_on(device, body, x))
    return str(error.value), words.tolist(), [flags.sum() for flags in device.memory.written([x]).values()]


def were_shared(teams):
    return len(teams) >= 3 and all(run.succeeded and run.busy_threads > 1 for run in teams)


def gave_up(teams):
    return len(teams) == 3 and not any(run.succeeded for run in teams)


def test_blocks_that_keep_to_their_own_words_share_the_threads(outcome, teams):
    assert outcome(DOUBLE) == (list(range(0, 2 * WORDS, 2)), [0] * WORDS, "", "")
    assert were_shared(teams)


def test_all_may_read_a_part_of_an_array_that_they_write(outcome, teams):
    body = f"ld.global.u32 %r2, [%rd0+{4 * WORDS}]; st.global.u32 [%rd2], %r2;"
    assert outcome(body, WORDS + 1)[0] == [WORDS] * (WORDS + 1)
    assert were_shared(teams)


@pytest.mark.parametrize("block", [0, 1, 23, BLOCKS - 1])
def test_the_first_block_out_of_bounds_is_named_and_no_later_one_has_run(on_any_threads, teams, block):
    body = f"{DOUBLE} setp.ge.u32 %p0, %r10, {block}; @%p0 st.global.u32 [%rd2+{4 * WORDS}], 1;"
    fault, x, _ = on_any_threads(lambda: fault_in_place(body))
    assert "out-of-range" in fault and f"of block ({block}, 0, 0)" in fault
    assert x == [word * (2 if word // 32 <= block else 1) for word in range(WORDS)]
    assert gave_up(teams)


@pytest.mark.parametrize(
    ("first", "second", "race"),
    [
        ("st.global.u32 [%rd1], 1", "st.global.u32 [%rd1], 2", "it writes byte 0 of argument 1, which {} wrote"),
        ("st.global.u32 [%rd1], 1", "ld.global.u32 %r3, [%rd1]", "it reads byte 0 of argument 1, which {} wrote"),
        ("ld.global.u32 %r3, [%rd1]", "st.global.u32 [%rd1], 2", "it writes byte 0 of argument 1, which {} read"),
    ],
)
@pytest.mark.parametrize("blocks", [(0, 1), (1, 2), (3, BLOCKS - 1)])
def test_a_race_between_two_blocks_is_found(outcome, first, second, race, blocks):
    body = f"""mov.u32 %r3, 0; setp.eq.u32 %p0, %r11, {32 * blocks[0]}; setp.eq.u32 %p1, %r11, {32 * blocks[1]};
        @%p0 {first}; @%p1 {second}; st.global.u32 [%rd2], %r3;"""
    fault = outcome(body)[3]
    assert race.format(f"warp 0 of block ({blocks[0]}, 0, 0)") in fault and f") of block ({blocks[1]}, 0, 0)" in fault


def test_an_accepted_race_has_the_values_of_launch_order(outcome, teams):
    body = "ld.global.u32 %r2, [%rd2]; add.u32 %r2, %r2, 1; st.global.u32 [%rd2+128], %r2;"
    x = outcome(body, WORDS + 32, accept_races=True)[0]
    assert x == [word % 32 + word // 32 for word in range(WORDS + 32)]
    assert gave_up(teams)


def test_blocks_may_write_different_bytes_of_one_word(outcome):
    body = "cvt.u64.u32 %rd4, %r10; add.u64 %rd4, %rd4, %rd1; @%p7 st.global.u8 [%rd4], %r10;"
    _, y, _, fault = outcome(body)
    assert not fault and np.uint32(y).view(np.uint8)[:BLOCKS].tolist() == list(range(BLOCKS))


@pytest.mark.parametrize("width", [1, 2])
def test_rows_that_end_inside_a_word_share_the_threads(outcome, teams, width):
    body = f"""setp.eq.u32 %p0, %r0, 31; @%p0 ret; mad.lo.u32 %r2, %r10, 31, %r0; mad.wide.u32 %rd4, %r2, {width}, %rd1;
        st.global.u{8 * width} [%rd4], %r10;"""
    rows = np.uint32(outcome(body)[1]).view(f"u{width}")[: 31 * BLOCKS]
    assert (rows == np.arange(BLOCKS).repeat(31)).all() and were_shared(teams)


def test_threads_that_want_one_word_at_the_same_moment_never_both_get_it(monkeypatch, teams):
    """Each block has many words of its own, whose claims lie in among the other's, and one that both write."""
    monkeypatch.setattr(threads, "count", lambda: 3)
    body = """mov.u32 %r10, %ctaid.x; mad.lo.u32 %r2, %r0, 3, %r10; mad.wide.u32 %rd2, %r2, 4, %rd0; mov.u32 %r3, 0;
        ld.global.u32 %r5, [%rd1];
        NEXT: ld.global.u32 %r4, [%rd2]; add.u32 %r4, %r4, 1; st.global.u32 [%rd2], %r4; add.u64 %rd2, %rd2, 384;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 2000; @%p0 bra NEXT;
        setp.ne.u32 %p0, %r5, 0; @%p0 st.global.u32 [%rd0], %r10;"""
    for collides in [0, 1] * 5:
        x = np.zeros(96 * 2000, np.uint32)
        launch(body, x, np.uint32([collides]), blocks=3, accept_races=True)
        assert teams[-1].succeeded != collides and x[0] == 1 + collides and (x[1:] == 1).all()


def test_float_atomics_add_in_launch_order(outcome, teams):
    body = "mul.lo.u32 %r2, %r11, %r11; cvt.rn.f32.u32 %r2, %r2; red.global.add.f32 [%rd1], %r2;"
    in_order = np.cumsum(np.arange(WORDS, dtype=np.float32) ** 2, dtype=np.float32)[-1]
    assert outcome(body)[1][0] == in_order.view(np.uint32) and not teams


def test_blocks_take_a_lock_in_launch_order(outcome, teams):
    body = """@!%p7 ret; LOCK: atom.acquire.gpu.cas.b32 %r2, [%rd1], 0, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra LOCK;
        ld.global.u32 %r2, [%rd1+4]; st.global.u32 [%rd2], %r2; add.u32 %r2, %r2, 1; st.global.u32 [%rd1+4], %r2;
        st.release.gpu.u32 [%rd1], 0;"""
    assert outcome(body)[0][::32] == list(range(BLOCKS)) and not teams


@pytest.mark.parametrize("first", [0, 30, BLOCKS])
def test_blocks_print_once_and_in_order(outcome, teams, first):
    before = """.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
        .global .b8 text[4] = {37, 100, 32, 0};"""
    body = f""".local .align 8 .b8 values[8]; {DOUBLE} setp.lt.u32 %p0, %r10, {first}; @%p0 ret; @!%p7 ret;
        st.local.u32 [values], %r10; cvta.local.u64 %rd4, values; cvta.global.u64 %rd5, text;
        call (%r2), vprintf, (%rd5, %rd4);"""
    x, _, printed, _ = outcome(body, before=before)
    assert printed.split() == [*map(str, range(first, BLOCKS))] and x == list(range(0, 2 * WORDS, 2))
    assert gave_up(teams) if first < BLOCKS else were_shared(teams)


def test_each_thread_of_the_host_has_its_own_local_memory(outcome, teams):
    body = """.local .align 4 .b8 frame[4]; cvta.local.u64 %rd4, frame; st.local.u32 [frame], %r11; mov.u32 %r3, 0;
        NEXT: ld.u32 %r2, [%rd4]; add.u32 %r2, %r2, 1; st.u32 [%rd4], %r2;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 100; @%p0 bra NEXT; st.global.u32 [%rd3], %r2;"""
    assert outcome(body)[1] == list(range(100, 100 + WORDS)) and were_shared(teams)


@pytest.mark.parametrize(
    "body",
    [
        "st.global.u32 [%rd3], %r20; add.u32 %r20, %r11, 1;",
        "setp.eq.u32 %p0, %r10, 0; @%p0 mov.u32 %r20, 7; @!%p0 st.global.u32 [%rd3], %r20;",
        "setp.ne.u32 %p0, %r10, 0; @%p0 bra PAST; add.u32 %r20, %r0, 7; PAST: @%p0 st.global.u32 [%rd3], %r20;",
        "ld.shared.u32 %r2, [%r1]; st.global.u32 [%rd3], %r2; st.shared.u32 [%r1], 7;",
        ".local .b32 frame; ld.local.u32 %r2, [frame]; st.global.u32 [%rd3], %r2; st.local.u32 [frame], 7;",
    ],
)
def test_a_block_finds_nothing_that_another_has_left(outcome, body):
    assert outcome(body, accept_races=True)[1:] == ([0] * WORDS, "", "")


@pytest.mark.parametrize("step", [7, 100, 50_000])
def test_the_order_of_warps_does_not_depend_on_where_the_host_pauses(outcome, monkeypatch, step):
    """The warp that comes last to a barrier goes on first."""
    for module in resident, team:
        monkeypatch.setattr(module, "INSTRUCTIONS_PER_CALL", step)
    body = f"""st.shared.u32 [%r1], 0; bar.sync 0; {"add.u32 %r3, %r3, 1;" * 9} atom.shared.add.u32 %r2, [tile], 1;
        mad.wide.u32 %rd3, %r10, 128, %rd3; st.global.u32 [%rd3], %r2;"""
    assert outcome(body, 2 * WORDS, threads=64)[1] == [*range(32, 64), *range(32)] * BLOCKS


def test_the_first_endless_block_is_named(outcome):
    body = "setp.lt.u32 %p0, %r10, 11; @%p0 ret; AGAIN: add.u32 %r2, %r2, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra AGAIN;"
    fault = outcome(body, max_instructions=5000)[3]
    assert "endless loop" in fault and "block (11, 0, 0)" in fault


def test_what_a_team_has_written_counts_as_unwritten_again(on_any_threads, teams):
    """The first block reads what the last one writes. It takes its time, so on threads that may have happened."""
    body = f"""st.global.u32 [%rd2], 1; setp.ne.u32 %p0, %r10, 0; @%p0 ret; mov.u32 %r3, 0;
        NEXT: add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 100000; @%p0 bra NEXT;
        ld.global.u32 %r2, [%rd0+{4 * WORDS - 4}]; st.global.u32 [%rd2], %r2;"""
    fault, x, written = on_any_threads(lambda: fault_in_place(body, written=False))
    assert "uninitialised read" in fault and x == [1] * 32 + [*range(32, WORDS)] and written == [128]
    assert gave_up(teams)


def test_the_fault_that_is_forgiven_is_that_of_the_first_block(on_any_threads, teams):
    body = """mov.u32 %r2, 0; setp.ge.u32 %p0, %r10, 2; @%p0 ld.shared.u32 %r2, [%r1];
        setp.eq.u32 %p0, %r10, 1; @%p0 ld.shared.u32 %r2, [%r1+4]; st.global.u32 [%rd2], %r2;"""

    def lines():
        device = Device(load_gpu("h100"))
        call = call_on(device, body, device.memory.allocate("x", 4 * WORDS))
        device.execute(call._replace(forgives_shared=True))
        return [call.kernel.program.instructions[pc].origin.line for pc in device.forgiven]

    assert on_any_threads(lines) == [FIRST_LINE + 2] and were_shared(teams)


def test_the_blocks_of_a_cluster_pass_values_through_global_memory(outcome, teams):
    body = """st.global.u32 [%rd2], %r10; barrier.cluster.arrive; barrier.cluster.wait;
        xor.b32 %r2, %r11, 32; mad.wide.u32 %rd4, %r2, 4, %rd0; ld.global.u32 %r2, [%rd4]; st.global.u32 [%rd3], %r2;"""
    assert outcome(body, cluster=2)[1:] == ([(word // 32) ^ 1 for word in range(WORDS)], "", "")
    assert were_shared(teams)


@pytest.mark.parametrize(
    ("gpu", "config", "is_shared"),
    [
        ("a100", {"op": "mma", "threadblock": [64, 64, 32], "warp": [32, 32, 32]}, True),
        ("a100", {"op": "mma", "split_k": 2, "split_k_mode": "serial"}, False),
        ("a100", {"op": "mma", "split_k_mode": "stream_k"}, False),
        ("h100", {"op": "wgmma", "threadblock": [128, 64, 64], "cluster": [2, 1]}, True),
    ],
)
def test_built_kernels_give_the_bits_of_their_recipes(on_any_threads, teams, gpu, config, is_shared):
    a, b = np.random.default_rng(0).standard_normal((2, 256, 1024)).astype(np.float16)

    def product(values="lanes"):
        return warpsim.run({"gpu": gpu, "kernel": config}, a, b.T, values=values, timing=None).output.tobytes()

    assert on_any_threads(product) == product("matrix")
    assert were_shared(teams) if is_shared else not teams


@pytest.mark.parametrize("loop", ["", "AGAIN: add.u32 %r10, %r10, 20; setp.lt.u32 %p0, %r10, 30; @%p0 bra AGAIN;"])
def test_a_small_launch_starts_no_thread(monkeypatch, loop):
    monkeypatch.setattr(threads, "count", lambda: 4)
    monkeypatch.setattr(Team, "_help", lambda *_: pytest.fail("it has called for help"))
    x = np.ones(WORDS, np.uint32)
    launch(START + DOUBLE + loop, x, blocks=BLOCKS)
    assert (x == 2).all()


def test_ctrl_c_stops_every_thread(monkeypatch, teams):
    def interrupting(self, number, help_=Team._help):
        if number == 2:
            _thread.interrupt_main()
        help_(self, number)

    monkeypatch.setattr(threads, "count", lambda: 3)
    monkeypatch.setattr(Team, "_help", interrupting)
    before = threading.enumerate()
    with pytest.raises(KeyboardInterrupt):
        launch(
            "AGAIN: add.u32 %r2, %r2, 2; setp.ne.u32 %p0, %r2, 1; @%p0 bra AGAIN;", blocks=9, max_instructions=1 << 50
        )
    for thread in set(threading.enumerate()) - set(before):
        thread.join()
