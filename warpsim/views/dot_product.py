"""What a dp4a or a dp2a computes, byte by byte."""

from warpsim.analysis.dot_product import DotProduct, Field, hexadecimal
from warpsim.isa.formats import Format
from warpsim.views.gallery import deferred
from warpsim.views.page import Facts, Page, Paragraph, Picture, Table

HEADER = ("From a", "Bits", "Value", "From b", "Bits", "Value", "Product")


def dot_product_page(dot: DotProduct) -> Page:
    atom = dot.atom
    summary = (
        f"Each lane has a dot product of its own. It reads register a as {_contents(atom.a)} and register b as "
        f"{_contents(atom.b)}, multiplies them in pairs, and adds the {atom.shape.k} products to c. "
        "Byte 0 is the lowest."
    )
    if atom.op == "dp2a":
        summary += " The .lo form takes bytes 0 and 1 of b, and the .hi form takes bytes 2 and 3."
    rows = [
        [*_cells(left), *_cells(right), str(product)]
        for (left, right), product in zip(dot.factors, dot.products, strict=True)
    ]
    return [
        Paragraph(atom.ptx, "strong"),
        Paragraph(summary),
        Facts([("a", hexadecimal(dot.a)), ("b", hexadecimal(dot.b)), ("c", str(dot.c))]),
        Table(HEADER, "<<><<>>", rows),
        Paragraph(equation(dot)),
        Picture("bytes", deferred("dot_product", "plot_dot_product", dot)),
    ]


def equation(dot: DotProduct) -> str:
    terms = "".join(f" {'-' if product < 0 else '+'} {abs(product)}" for product in dot.products)
    exact = dot.c + sum(dot.products)
    return f"d = {dot.c}{terms} = {exact}" + (f", which wraps round to {dot.d}" if dot.d != exact else "")


def _contents(element: Format) -> str:
    sign = "signed" if element.dtype.kind == "i" else "unsigned"
    return f"four {sign} bytes" if element.bytes == 1 else f"two {sign} 16-bit numbers"


def _cells(field: Field) -> list[str]:
    first = field.first_byte
    return [f"byte {first}" if field.bytes == 1 else f"bytes {first}-{first + 1}", field.hex, str(field.value)]
