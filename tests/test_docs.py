"""The manual's examples run, its links lead somewhere, and it leaves out no key, flag or function."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import warpsim
from tests.surface import commands, dotted_keys
from warpsim.cli import main

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md"))]


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.MULTILINE | re.DOTALL)


def left_out(names, page):
    return [name for name in names if not re.search(rf"`{re.escape(name)}[`. (]", text(page))]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_a_pages_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for number, block in enumerate(blocks(page, "python"), 1):
        exec(compile(block, f"{page}, example {number}", "exec"), namespace)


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


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in text("README.md")] == []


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


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"```.*?```|`.*?`", "", text(page), flags=re.DOTALL))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
