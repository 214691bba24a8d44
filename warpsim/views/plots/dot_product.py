"""The registers of a dp4a or a dp2a, with the two factors of each product in one colour."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from warpsim.analysis.dot_product import REGISTER_BYTES, DotProduct, Field, fields, hexadecimal
from warpsim.views.dot_product import equation
from warpsim.views.plots.style import FAINT, THREAD_COLOURS, draw_box, new_figure

PRODUCT_COLOURS = [THREAD_COLOURS[number] for number in (0, 5, 2, 6)]
A_ROW, B_ROW, PRODUCT_ROW = 0, 1, 2.3


def plot_dot_product(dot: DotProduct) -> Figure:
    """The highest byte is on the left, as a register is written."""
    figure = new_figure(dot.atom.ptx, 3.1, 7.5)
    axes = figure.subplots()
    lefts, rights = zip(*dot.factors, strict=True)
    _draw_register(axes, A_ROW, fields(dot.a, dot.atom.a), lefts)
    _draw_register(axes, B_ROW, fields(dot.b, dot.atom.b), rights)
    for left, right, product, colour in zip(lefts, rights, dot.products, PRODUCT_COLOURS, strict=False):
        text = f"{left.value} \N{MULTIPLICATION SIGN} {right.value}\n= {product}"
        draw_box(axes, (left.first_byte, PRODUCT_ROW), (left.bytes, 1), text, colour)
    axes.set(xlim=(REGISTER_BYTES, 0), ylim=(PRODUCT_ROW + 1, A_ROW))
    axes.set_xticks([byte + 0.5 for byte in range(REGISTER_BYTES)], [f"byte {byte}" for byte in range(REGISTER_BYTES)])
    names = [f"a = {hexadecimal(dot.a)}\nas {dot.atom.a}", f"b = {hexadecimal(dot.b)}\nas {dot.atom.b}", "products"]
    axes.set_yticks([row + 0.5 for row in (A_ROW, B_ROW, PRODUCT_ROW)], names)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.set_xlabel(equation(dot), fontweight="bold")
    return figure


def _draw_register(axes: Axes, row: int, packed: list[Field], used: Sequence[Field]) -> None:
    colours = dict(zip(used, PRODUCT_COLOURS, strict=False))
    for field in packed:
        text = f"{field.hex}\n{field.value if field in used else 'not used'}"
        draw_box(axes, (field.first_byte, row), (field.bytes, 1), text, colours.get(field, FAINT))
