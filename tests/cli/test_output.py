import json
import math

from warpsim.cli.output import print_json


def test_json_spells_out_what_is_no_number(capsys):
    print_json({"values": [1.5, math.nan, -math.inf]})
    assert json.loads(capsys.readouterr().out) == {"values": [1.5, "NaN", "-Infinity"]}
