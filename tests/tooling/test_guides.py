"""Follows each guide as its reader would. Every code block is a file to save or a session to type."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from command_line import COMMAND

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)


def type_in(session, folder, *, fails):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PATH"] = f"{COMMAND.parent}:{environment['PATH']}"
    for step in re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]:
        command, *lines = step.splitlines()
        typed = "".join(f"{line.removeprefix('you> ')}\n" for line in lines if line.startswith("you> "))
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, input=typed, capture_output=True, text=True
        )
        assert done.returncode == int(fails), f"{command}\n{done.stdout}{done.stderr}"
        for line in lines:
            shown = line.startswith("you> ") or line.removeprefix("bot> ") in done.stdout
            assert shown, f"{command} did not print {line!r}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", ["tutorial", "gateways", "testing", "library"])
def test_every_block_of_the_guide_works(page, tmp_path):
    blocks = BLOCK.findall((DOCS / f"{page}.md").read_text(encoding="utf-8"))
    assert blocks[-1][0] == "console"
    for label, text in blocks:
        match label.split():
            case [_, file] if file.startswith("file="):
                path = tmp_path / file.removeprefix("file=")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
            case ["console"] | ["console", "fails"]:
                type_in(text, tmp_path, fails=label.endswith("fails"))
            case _:
                pytest.fail(f"A ```{label} block is never run. Give it a file=, or make it a console block.")
