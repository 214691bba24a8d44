from tests.recorded import DATA
from tests.surface import surface


def test_the_public_surface_is_the_recorded_one():
    """Users' programs rely on each line. Record an addition as surface.py says, and never take anything away."""
    assert list(surface()) == (DATA / "surface.txt").read_text().splitlines()
