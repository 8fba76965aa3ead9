import re
import subprocess
import sys

import pytest

from anatomykit.settings import JobSettings
from anatomykit_cli.commands import COMMANDS
from support.settings_tables import MARKED, PAGES, with_current_tables
from support.shared import CHECKOUT


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_tables_are_current(page):
    text = page.read_text(encoding="utf-8")
    assert text == with_current_tables(text), "run: python Testing/support/settings_tables.py"


def test_every_command_with_its_own_settings_has_a_table():
    documented = {found[2] for page in PAGES for found in MARKED.finditer(page.read_text(encoding="utf-8"))}
    assert documented >= {" ".join(command.words) for command in COMMANDS if command.settings is not JobSettings}


@pytest.mark.parametrize("page", [CHECKOUT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_and_pictures_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", ["README.md", "docs/scripting.md"])
def test_the_example_script_runs(page, tmp_path):
    (script,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / page).read_text(encoding="utf-8"), re.DOTALL)
    finished = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert finished.stdout
    assert finished.stderr == ""
