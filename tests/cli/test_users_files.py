"""No command replaces a user's file, and those that take long say so before they start."""

from pathlib import Path

import pytest

SIZES = "--gpu a100 --m 64 --n 64 --k 64"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (f"run {SIZES} --out .", "report.html"),
        (f"run {SIZES} --out ~", "d.npy"),
        (f"sweep {SIZES} --over m=8 --plot p.png", "p.png"),
        (f"sweep {SIZES} --over m=8 --heatmap ~/p.svg", "p.svg"),
        (f"sweep {SIZES} --over m=8 --out m.csv", "m.csv"),
        (f"tune {SIZES} --out s.yaml", "s.yaml"),
        ("show report toy_one_sm --out t.json", "t.json"),
        ("show plot toy_one_sm --out p.pdf", "p.pdf"),
        ("show numerics toy_one_sm --out n.html", "n.html"),
        ("show sum toy_one_sm 0,0 --out s.png", "s.png"),
        ("show conflicts toy_one_sm --out c.svg", "c.svg"),
        ("compare toy_one_sm toy_one_sm --out c.html", "c.html"),
        ("calibrate ~/mine.yaml", "mine.json"),
    ],
)
def test_a_users_file_is_refused_at_once(command, monkeypatch, tmp_path, arguments, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path(name).write_text("mine")
    code, out, err = command(*arguments.split())
    assert (code, out, name in err) == (2, "", True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize("arguments", ["show numerics", "show report", "show element", "compare toy_one_sm"])
def test_a_name_of_the_wrong_kind_is_refused_before_the_run(command, arguments):
    code, out, err = command(*arguments.split(), "toy_one_sm", "--out", "answer.txt")
    assert (code, out, "should end in" in err) == (2, "", True)


def test_a_page_is_replaced_until_it_is_edited(command):
    show = "show", "atom", "SM80_16x8x16_F32F16F16F32_TN", "--out", "atom.html"
    assert [command(*show).code for _ in range(2)] == [0, 0]
    edited = Path("atom.html").read_text().replace("<h1", "<p>Mine</p><h1")
    Path("atom.html").write_text(edited)
    assert (command(*show).code, Path("atom.html").read_text()) == (2, edited)


def test_the_tuner_keeps_its_own_input(command):
    assert command(*f"tune {SIZES} --effort 0.01 --jobs 1 --out best.yaml".split()).code == 0
    assert "own input" in command("tune", "best.yaml", "--m=128", "--out", "./best.yaml").err
