"""Which lanes collide in which instruction, and what removes it."""

from warpsim.analysis.conflicts import Collisions, Conflict, Cure
from warpsim.analysis.wording import counted, joined, mnemonic, ranges, settings
from warpsim.views.gallery import deferred
from warpsim.views.page import Facts, Page, Paragraph, Picture, listed

MOST_SHOWN = 8


def conflicts_page(found: Collisions) -> Page:
    if not found.conflicts:
        return [Paragraph("No access to shared memory has a bank conflict.", "strong")]
    worst = found.conflicts[0]
    count = sum(len(conflict.pcs) for conflict in found.conflicts)
    cost = f"{mnemonic(worst.instruction)} takes {_cost(worst)}"
    page: Page = [Paragraph(f"Bank conflicts in {counted(count, 'instruction')}. At worst, {cost}.", "strong")]
    if found.cures:
        page.append(Facts(listed("Checked", [_cure(cure) for cure in found.cures])))
    page += [_facts(conflict) for conflict in found.conflicts[:MOST_SHOWN]]
    if len(found.conflicts) > MOST_SHOWN:
        page.append(Paragraph(f"{len(found.conflicts) - MOST_SHOWN} more kinds conflict less.", "quiet"))
    if not worst.lanes:
        return [
            *page,
            Paragraph("This trace has no addresses of that instruction, so its lanes are not known.", "quiet"),
        ]
    return [*page, Picture("conflicts", deferred("banks", "plot_banks", worst))]


def _cost(cost: Conflict | Cure) -> str:
    return f"{cost.wavefronts:.3g} wavefronts where {cost.ideal_wavefronts:.3g} would do"


def _cure(cure: Cure) -> str:
    part = "in the epilogue" if cure.in_epilogue else "in the operands' tiles"
    if cure.wavefronts == cure.ideal_wavefronts:
        return f"{settings(cure.changes)} removes those {part}."
    return f"{settings(cure.changes)} lessens those {part}, to {_cost(cure)}."


def _facts(conflict: Conflict) -> Facts:
    others = f", and so for {len(conflict.pcs) - 1} more like it" if len(conflict.pcs) > 1 else ""
    rows = [
        (f"pc {conflict.pcs[0]}", conflict.instruction + (f" // {conflict.note}" if conflict.note else "")),
        ("Cost", _cost(conflict) + others),
    ]
    if conflict.lanes:
        addresses = [hex(address) for address in sorted({conflict.addresses[lane] or 0 for lane in conflict.lanes})]
        lanes = f"in warp {conflict.warp}, lanes {ranges(conflict.lanes)} meet in bank {conflict.bank}"
        rows.append(("Lanes", f"{lanes}, at bytes {joined(addresses)}"))
    return Facts(rows)
