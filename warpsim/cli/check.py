"""`warpsim check`."""

from typing import TYPE_CHECKING

import warpsim
from warpsim.cli import options
from warpsim.cli.output import print_json
from warpsim.errors import LaunchError

if TYPE_CHECKING:
    from warpsim.documents import Document


@options.takes_scenario
def check(scenario: "Document", as_json: options.Json = False) -> None:
    """Say whether a kernel launches and what limits its occupancy, or else the nearest kernels that do."""
    answer = warpsim.check(scenario)
    if as_json:
        print_json(answer.to_dict())
    elif answer:
        print(answer)
    if not answer:
        raise LaunchError(str(answer))
