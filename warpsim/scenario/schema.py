"""The keys of a scenario. None means "choose for me"; docs/scenarios.md says how."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from warpsim.documents import Document, Section, lower_keys
from warpsim.hardware.model import Gpu
from warpsim.scenario.groups import CountOrRows, Groups
from warpsim.scenario.kernel_name import name_in, read_name
from warpsim.scenario.paths import anchored
from warpsim.scenario.ptx_keys import PtxKeys
from warpsim.scenario.scales import Scales, scale_keys
from warpsim.scenario.spelling import (
    ArrayFile,
    Cluster,
    Integer,
    LayoutName,
    Tile,
    TypeName,
    layout_keys,
    never_as_zero,
    one_of,
    problem_keys,
    short_for,
    sides,
)
from warpsim.scenario.weights import Quantization, are_narrow

GEMM_KEYS = ("problem", "types", "layouts", "kernel", "epilogue", "scales", "sparsity", "quantization", "groups")
MAX_EXTENT = 1 << 24
MAX_TRACED_INSTRUCTIONS = 10_000_000
OPS = ("simt", "dp4a", "dp2a", "wmma", "mma", "wgmma", "tcgen05")
SCHEDULES = {"cooperative": "", "pingpong": "ping_pong", "nonpersistent": "non_persistent"}
ACTIVATIONS = {"identity": "none", "relu": "", "gelu": "", "gelu_tanh": "gelu_taylor", "silu": "swish"}
BIASES = {"per_col": "per_column col column", "per_row": "row", "true": "yes on 1", "false": "no off 0"}

Extent = Annotated[Integer, Field(ge=1, le=MAX_EXTENT)]
Natural = Annotated[Integer, Field(ge=0, le=1 << 62)]


LONG_FORMS = {
    "problem": problem_keys,
    "types": short_for("a"),
    "layouts": layout_keys,
    "kernel": short_for("name"),
    "scales": scale_keys,
    "data": short_for("distribution"),
}
"""What writes out each section that has a short form."""


def written_out(data: dict[str, Any]) -> dict[str, Any]:
    """With each section in its long form. One that cannot be read is left for validation to blame."""
    data = dict(data)
    for name in LONG_FORMS.keys() & data.keys():
        with suppress(ValueError):
            data[name] = LONG_FORMS[name](data[name])
    return data


class Problem(Section):
    m: Extent
    n: Extent
    k: Extent
    batch: Annotated[Integer, Field(ge=1, le=65535)] = 1


class Types(Section):
    a: TypeName | None = None
    b: TypeName | None = None
    c: TypeName | None = None
    accumulator: TypeName | None = None
    bias: TypeName | None = None


class Layouts(Section):
    a: LayoutName = "row"
    b: LayoutName = "col"
    c: LayoutName = "row"


class Kernel(Section):
    op: Annotated[str, one_of(OPS, {"mma": "tensorop tensor_op mma.sync", "tcgen05": "umma"})] | None = None
    instruction: Tile | None = None
    threadblock: Tile | None = None
    warp: Tile | None = None
    stages: Annotated[Integer, Field(ge=2, le=32)] | None = None
    alignment: Annotated[Integer, Field(ge=1, le=128)] | None = None
    raster: Annotated[Integer, Field(ge=1, le=1024)] | None = None
    split_k: Annotated[Integer, Field(ge=1, le=1024)] | None = None
    split_k_mode: Annotated[str, one_of(["serial", "parallel", "stream_k"], {"stream_k": "streamk"})] | None = None
    k_order: Annotated[str, one_of(["contiguous", "interleaved"])] | None = None
    """Whether each slice is one stretch of k, or the k-tiles are dealt to the slices in turn."""
    workspace: TypeName | None = None
    """The type in which parallel split-K keeps its partial sums."""
    registers: Annotated[Integer, Field(ge=16, le=1024)] | None = None
    shared_layout: Annotated[str, one_of(["swizzled", "padded", "plain"])] | None = None
    tf32_rounding: Annotated[str, one_of(["nearest", "truncate"])] | None = None
    """How float32 values become tf32: as CUTLASS and cuBLAS round them, or as Triton cuts them."""
    epilogue_padding: Annotated[Integer, Field(ge=0, le=256)] | None = None
    schedule: Annotated[str, one_of(SCHEDULES, SCHEDULES)] | None = None
    cluster: Cluster | None = None
    """Blocks along m and n that share their tiles by multicast."""
    cta_group: Annotated[Integer, Field(ge=1, le=2)] | None = None
    """2 for pairs of blocks that share each tcgen05.mma."""
    swap_ab: bool | None = None
    """Whether it computes the transposed problem, so that a tile's m runs along the problem's n."""
    void_c: bool | None = None
    """Whether the epilogue is compiled without C, which a beta of 0 allows."""
    promote_every: Annotated[Integer, Field(ge=0, le=1 << 20), BeforeValidator(never_as_zero)] | None = None
    """The fp8 instructions after which the sums are added to separate totals. 0 means fast accumulation."""


def _as_flag(word: str) -> bool | str:
    return {"true": True, "false": False}.get(word, word)


class Epilogue(Section):
    alpha: float = 1.0
    beta: float = 0.0
    bias: Annotated[bool | str, one_of(BIASES, BIASES), AfterValidator(_as_flag)] = False
    """True if C is one row, which is added to every row of every D, and beta is then 1 by default. `per_col` and
    `per_row` are an operand of their own, beside C."""
    bias_fma: bool | None = None
    """Whether one FMA scales the sum and adds the bias, as in CUTLASS, or the product is rounded, as in PyTorch."""
    activation: Annotated[str, one_of(ACTIVATIONS, ACTIVATIONS)] = "identity"

    @model_validator(mode="after")
    def _add_the_bias(self) -> "Epilogue":
        if self.bias_as_c and "beta" not in self.model_fields_set:
            object.__setattr__(self, "beta", 1.0)
        if self.bias_as_c and not self.beta:
            raise ValueError("beta scales the bias, so with a beta of 0 there is none: leave beta out")
        return self

    @property
    def bias_as_c(self) -> bool:
        return self.bias is True

    @property
    def bias_beside_c(self) -> bool:
        return isinstance(self.bias, str)


class Data(Section):
    seed: Natural = 0
    distribution: Annotated[str, one_of(["normal", "uniform", "integers", "ones"], {"normal": "gaussian"})] = "normal"
    a: ArrayFile | None = None
    b: ArrayFile | None = None
    c: ArrayFile | None = None
    bias: ArrayFile | None = None
    scale_a: ArrayFile | None = None
    scale_b: ArrayFile | None = None
    zero_b: ArrayFile | None = None


class Tracing(Section):
    """Which instructions the trace keeps, one by one."""

    sms: Annotated[list[Natural], BeforeValidator(lambda sms: [sms] if isinstance(sms, int | str) else sms)] = [0]  # noqa: RUF012
    window: Annotated[tuple[Natural, Natural], BeforeValidator(sides(2, "[0, 20000]"))] | None = None
    max_instructions: Annotated[Integer, Field(ge=0, le=MAX_TRACED_INSTRUCTIONS)] = 200_000

    @field_validator("window")
    @classmethod
    def _refuse_empty(cls, window: tuple[int, int] | None) -> tuple[int, int] | None:
        if window and window[0] >= window[1]:
            raise ValueError(f"should be [from, to] with from before to, not {list(window)}")
        return window


def _refuse_unread_name(kernel: Any) -> Any:
    """A name that could be read has been replaced by its keys. This blames `kernel` for one that could not."""
    if name := name_in(kernel):
        read_name(name)
    return kernel


class Scenario(PtxKeys):
    """A GPU, a problem, and as much of the kernel as the user cares to say."""

    gpu: Any
    """A name, a path to a model, or {base: h100, ...overrides}."""
    groups: CountOrRows | None = None
    """The rows of A in each group, or how many equal groups there are."""
    problem: Annotated[Problem | None, BeforeValidator(LONG_FORMS["problem"])] = None
    types: Annotated[Types, BeforeValidator(LONG_FORMS["types"])] = Types()
    layouts: Annotated[Layouts, BeforeValidator(LONG_FORMS["layouts"])] = Layouts()
    kernel: Annotated[Kernel, BeforeValidator(_refuse_unread_name)] = Kernel()
    epilogue: Epilogue = Epilogue()
    scales: Annotated[Scales | None, BeforeValidator(LONG_FORMS["scales"])] = None
    sparsity: Annotated[str, one_of(["2:4", "1:2"])] | None = None
    """Of A."""
    quantization: Quantization | None = None
    """Of narrow weights."""
    l2: Annotated[str, one_of(["cold", "warm"])] = "cold"
    clock_mhz: Annotated[float, Field(ge=100, le=10_000)] | None = None
    data: Annotated[Data, BeforeValidator(LONG_FORMS["data"])] = Data()
    trace: Tracing = Tracing()
    sweep: Any = None
    """The points for `warpsim.sweep`."""
    _origin: Document = PrivateAttr(default=Document({}))
    _assumptions: tuple[str, ...] = PrivateAttr(default=())

    @model_validator(mode="wrap")
    @classmethod
    def _expand_kernel_name(cls, data: Any, validate: Any) -> "Scenario":
        try:
            named = read_name(name_in(data["kernel"]))
        except (KeyError, TypeError, ValueError):
            return validate(data)
        expanded, assumptions = named.under(written_out(data))
        scenario = validate(expanded)
        if scenario.epilogue.beta and named.take_c():
            expanded, assumptions = named.under(written_out(data))
            scenario = validate(expanded)
        named.check_agrees(scenario.model_dump(include={"types", "layouts", "scales"}))
        scenario._assumptions = tuple(assumptions)
        return scenario

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_as_warpsim(cls, data: Any, handler: Any, info: ValidationInfo) -> Any:
        """`Scenario(...)` raises a WarpsimError, as a file does."""
        try:
            return handler(lower_keys(data) if isinstance(data, dict) and not info.context else data)
        except ValidationError as error:
            raise (info.context or Document({})).refusal(error) from None

    @field_validator(*PtxKeys.model_fields.keys() - {"ptx"})
    @classmethod
    def _refuse_without_ptx(cls, value: Any, info: ValidationInfo) -> Any:
        if value is not None and info.data.get("ptx", "mistaken") is None:
            cure = (
                f"write {info.field_name} under kernel" if info.field_name in Kernel.model_fields else "give its file"
            )
            raise ValueError(f"this key is for a kernel of your own, and needs ptx; {cure}")
        return value

    @field_validator("problem", mode="before")
    @classmethod
    def _add_up_the_groups(cls, problem: Any, info: ValidationInfo) -> Any:
        rows = info.data.get("groups")
        is_open = isinstance(rows, tuple) and isinstance(problem, dict) and "m" not in problem
        return {"m": sum(info.data["groups"])} | problem if is_open else problem

    @field_validator("data")
    @classmethod
    def _refuse_unused_draws(cls, data: Data, info: ValidationInfo) -> Data:
        epilogue = info.data.get("epilogue", Epilogue())
        scaled = info.data.get("scales")
        used = [data.a, data.b]
        if epilogue.beta:
            used.append(data.c)
        if epilogue.bias_beside_c:
            used.append(data.bias)
        if scaled:
            used += [data.scale_a, data.scale_b]
        if quantization := info.data.get("quantization"):
            used += [getattr(data, name) for name in quantization.vectors]
        drawing = data.model_dump(include={"seed", "distribution"}, exclude_defaults=True)
        if drawing and all(used):
            raise ValueError("seed and distribution don't apply when every operand comes from a file: leave them out")
        return data

    @property
    def notes(self) -> tuple[str, ...]:
        """What a run's report should say about the scenario."""
        unswept = ["This is one run. `warpsim sweep` runs the scenario's sweep block."] if self.sweep else []
        return (*self._assumptions, *unswept)

    @property
    def is_transposed(self) -> bool:
        """By default A and B change places to make D row-major, or to take narrow weights through registers."""
        usual = (self.layouts.c == "col" and self.kernel.op != "tcgen05") or are_narrow(self.types.a, self.types.b)
        return usual if self.kernel.swap_ab is None else self.kernel.swap_ab

    @property
    def row_groups(self) -> Groups | None:
        if self.groups is None or self.problem is None:
            return None
        return Groups.even(self.groups, self.problem.m) if isinstance(self.groups, int) else Groups(self.groups)

    @property
    def folder(self) -> Path:
        """What the scenario's paths are relative to."""
        return self._origin.folder

    def blame(self, key: str, message: str) -> str:
        """`message`, headed by the file and line of the dotted `key`."""
        return self._origin.blame(tuple(filter(None, key.split("."))), message)

    def with_kernel_keys(self, **keys: Any) -> "Scenario":
        """A copy with these keys of `kernel` changed. They are not validated."""
        return self.model_copy(update={"kernel": self.kernel.model_copy(update=keys)})

    def to_dict(self) -> dict[str, Any]:
        """Plain keys and values, which `warpsim.run` takes back. Paths are absolute, so that they hold anywhere."""
        gpu = self.gpu.model_dump(mode="json") if isinstance(self.gpu, Gpu) else self.gpu
        unused = set(GEMM_KEYS if self.ptx else ())
        plain = self.model_copy(update={"gpu": gpu}).model_dump(mode="json", exclude_none=True, exclude=unused)
        return anchored(plain, self.folder)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scenario) and self.to_dict() == other.to_dict()
