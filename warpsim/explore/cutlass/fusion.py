"""A Hopper epilogue's arithmetic as C++: one of CUTLASS's fusion operations, or a visitor tree where it has none."""

from typing import NamedTuple

ACTIVATIONS = {"identity": "Identity", "relu": "ReLu", "gelu": "GELU", "gelu_tanh": "GELU_taylor", "silu": "SiLu"}
UNFUSED_MULTIPLY_ADD = """\
template <class T> struct MultiplyThenAdd {
  CUTLASS_DEVICE T operator()(T a, T const& b, T const& c) const {
    CUTLASS_PRAGMA_UNROLL
    for (int i = 0; i < int(a.size()); ++i) a[i] = __fadd_rn(__fmul_rn(a[i], b[i]), c[i]);
    return a;
  }
};""".splitlines()


class Vector(NamedTuple):
    """A bias or a scale."""

    element: str
    varies: str | None
    """"Row" if it has a value for each row of the kernel's D, "Col" for each column, and None if it is one number."""


class Fusion(NamedTuple):
    output: str
    source: str
    activation: str
    bias: Vector | None
    scales: tuple[Vector, Vector] | None
    bias_fma: bool
    compute: str

    @property
    def is_tree(self) -> bool:
        """CUTLASS's own operations scale by single numbers, and add the bias in the same FMA."""
        return bool(self.scales and (any(scale.varies for scale in self.scales) or (self.bias and not self.bias_fma)))

    @property
    def void(self) -> str:
        """An operation's last argument, if its source is not the output's type by default."""
        return ", void" if self.source == "void" else ""

    def lines(self) -> list[str]:
        """They define `Fusion`, given `Tile`. There are none for a plain linear combination."""
        functor = activation_functor(self.activation)
        if self.is_tree:
            return self._tree(functor)
        if self.bias or self.scales:
            element, varies = self.bias or Vector(self.output, "Col")
            name = f"{'Scaled' if self.scales else ''}LinCombPer{varies}BiasEltAct"
            arguments = f"{functor}, {self.output}, {self.compute}, {element}{self.void}"
            return [f"using Fusion = cutlass::epilogue::fusion::{name}<{arguments}>;"]
        operation = f"cutlass::epilogue::fusion::LinCombEltAct<{functor}, {self.output}, {self.compute}{self.void}>"
        return [f"using Fusion = {operation};"] if self.activation != "identity" else []

    def _tree(self, functor: str) -> list[str]:
        assert self.scales
        if any(scale.varies for scale in self.scales):
            factor, scaled = "Product<Scalar, ScaleA>", "Product<ScaleB, fusion::Sm90AccFetch>"
        else:
            factor, scaled = "Product<Product<Scalar, ScaleA>, ScaleB>", "fusion::Sm90AccFetch"
        unfused = bool(self.bias) and not self.bias_fma
        fma = "cutlass::homogeneous_multiply_add"
        leaves = {"ScaleA": self.scales[0], "ScaleB": self.scales[1], "Bias": self.bias}
        return [
            "namespace fusion = cutlass::epilogue::fusion;",
            *UNFUSED_MULTIPLY_ADD * unfused,
            "template <template <class> class Op, class Result, class... Inputs> using Node = fusion::Sm90EVT<",
            "    fusion::Sm90Compute<Op, Result, float, cutlass::FloatRoundStyle::round_to_nearest>, Inputs...>;",
            "template <class X, class Y> using Product = Node<cutlass::multiplies, float, X, Y>;",
            "using Scalar = fusion::Sm90ScalarBroadcast<float>;",
            *(f"using {name} = {_broadcast(vector)};" for name, vector in leaves.items()),
            f"using Term = Node<{'MultiplyThenAdd' if unfused else fma}, float, {factor}, {scaled}, Bias>;",
            f"using Sum = Node<{fma}, float, Scalar, fusion::Sm90SrcFetch<{self.source}>, Term>;",
            f"using Fusion = Node<{functor}, {self.output}, Sum>;",
        ]


def activation_functor(activation: str) -> str:
    return f"cutlass::epilogue::thread::{ACTIVATIONS[activation]}"


def _broadcast(vector: Vector | None) -> str:
    """CUTLASS names a broadcast after the vector's own shape: a row has a value for each column."""
    if not (vector and vector.varies):
        return "Scalar"
    return f"fusion::Sm90{'Row' if vector.varies == 'Col' else 'Col'}Broadcast<0, Tile, {vector.element}, float>"
