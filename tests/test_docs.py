"""The manual's examples print what it shows, its links lead somewhere, and it leaves out no key, flag or function."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import warpsim
from tests.surface import commands, dotted_keys
from warpsim.cli import main
from warpsim.ptx.sources import find_nvcc

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md"))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.MULTILINE | re.DOTALL)


def left_out(names, page):
    return [name for name in names if not re.search(rf"`{re.escape(name)}[`. (]", text(page))]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def assert_shows(shown, printed):
    """What a page shows is part of what was printed, however its lines wrap. Three dots match anything."""
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    matches = re.search(pattern, " ".join(printed.split()))
    assert matches, f"The page shows:\n{shown}\nThe example prints:\n{printed}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_a_pages_python_examples_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    examples = re.findall(r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", text(page), re.MULTILINE | re.DOTALL)
    for number, (code, shown) in enumerate(examples, 1):
        exec(compile(code, f"{page}, example {number}", "exec"), namespace)
        assert_shows(shown, capsys.readouterr().out)


def console_examples():
    """CI picks those that need Triton by their names."""
    for page in PAGES:
        for number, block in enumerate(blocks(page, "console")):
            command, shown = block.removeprefix("$ ").split("\n", 1)
            yield pytest.param(page, command, shown, id=f"{page}-{number}" + "-triton" * command.endswith(".py"))


@pytest.mark.slow
@pytest.mark.parametrize(("page", "command", "shown"), list(console_examples()))
def test_a_command_prints_what_its_page_shows(page, command, shown, tmp_path, monkeypatch):
    if command.endswith(".py"):
        pytest.importorskip("triton")
    if command.endswith(".cu") and not find_nvcc():
        pytest.skip("needs nvcc")
    for source in blocks(page, "py") + blocks(page, "cpp"):
        if name := re.match(r"(?:#|//) (\S+)\n", source):
            (tmp_path / name[1]).write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(Path(warpsim.__file__).parent.parent), prepend=":")
    done = subprocess.run([sys.executable, "-m", *shlex.split(command)], cwd=tmp_path, capture_output=True, text=True)
    assert_shows(shown, done.stdout + done.stderr)


@pytest.mark.slow
def test_the_example_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks("docs/command.md", "sh")).splitlines():
        monkeypatch.setattr(sys, "argv", shlex.split(line))
        with pytest.raises(SystemExit) as exit_:
            main()
        assert exit_.value.code == 0, line


def test_the_example_scenario_launches(tmp_path):
    (tmp_path / "s.yaml").write_text(blocks("docs/scenarios.md", "yaml")[0])
    assert warpsim.check(tmp_path / "s.yaml")


@pytest.mark.parametrize(("index", "pages"), [("README.md", "docs/*.md"), ("docs/internals/README.md", "[a-z]*.md")])
def test_an_index_lists_every_page(index, pages):
    folder = (ROOT / index).parent
    assert [page for page in folder.glob(pages) if f"({page.relative_to(folder).as_posix()})" not in text(index)] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = (block for block in blocks("README.md", "sh") if "bin/pytest" in block)
    assert command.strip() in text(".ci/run")


def test_every_scenario_key_is_documented():
    assert left_out(dotted_keys(warpsim.Scenario), "docs/scenarios.md") == []


def test_every_subcommand_and_flag_is_documented():
    flags = {flag for flags in commands().values() for flag in flags}
    assert left_out([*(f"warpsim {name}" for name in commands()), *flags], "docs/command.md") == []


def test_every_public_name_is_documented():
    assert left_out([f"warpsim.{name}" for name in warpsim.__all__], "docs/python.md") == []


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_a_pages_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`.*?`", "", text(page), flags=re.DOTALL)
    for file, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not heading or heading in anchors(target), f"{file}#{heading}"
