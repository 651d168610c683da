"""Finds the examples in a page of the manual, and runs them. docs/development.md says how to write one."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_PART = re.compile(
    r"^<!-- example: (?P<start>[^\n]+?) -->$"
    r"|^<!-- run\n(?P<hidden>.*?)^-->$"
    r"|(?:`(?P<path>[^`\s]+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.DOTALL | re.MULTILINE,
)
_END = "\x1e"


@dataclass(frozen=True)
class Command:
    script: str
    output: str = ""

    @property
    def status(self):
        return int(found[1]) if (found := re.search(r"# exits with (\d)$", self.script)) else 0

    def has_printed(self, printed):
        """Each line that the page shows must come in that order. Three dots stand for any text."""
        parts = [" ".join(part.split()) for line in self.output.splitlines() for part in line.split("...")]
        rest = " ".join(printed.split())
        for part in filter(None, parts):
            _, found, rest = rest.partition(part)
            if not found:
                return False
        return True


@dataclass
class Example:
    start: str | None
    """What the folder has at first. It is None for the part of a page that no test runs."""
    commands: list[Command] = field(default_factory=list)


def examples_in(page):
    found = [Example(None)]
    for part in _PART.finditer(page.read_text()):
        example = found[-1]
        if part["start"]:
            found.append(Example(part["start"]))
        elif part["hidden"]:
            example.commands.append(Command(f"set -e\n{part['hidden']}set +e"))
        elif part["language"] == "console":
            typed = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", part["text"], re.MULTILINE)
            example.commands += [Command(script, output) for script, output in typed]
        elif example.start and part["path"] and re.match(r"(include|data)/|headwater\.yaml$", part["path"]):
            path, text = Path(part["path"]), shlex.quote(part["text"])
            example.commands.append(Command(f"mkdir -p {path.parent} && printf %s {text} > {path}"))
    return [each for each in found if each.commands]


def unlabelled_blocks(page):
    return [part["text"] for part in _PART.finditer(page.read_text()) if part["language"] == ""]


def run_in_shell(script, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "COLUMNS": "120", "HEADWATER_OFFLINE": "1"} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def run_example(example, folder, **variables):
    """Runs its commands in one shell, so that `cd` and `export` last."""
    script = "".join(f'{each.script}\nprintf "{_END}%s{_END}" $?\n' for each in example.commands)
    said = run_in_shell(script, folder, **variables).stdout.split(_END)
    assert len(said) == 2 * len(example.commands) + 1, said[-1]
    for command, printed, status in zip(example.commands, said[:-1:2], said[1::2], strict=True):
        is_as_shown = int(status) == command.status and command.has_printed(printed)
        assert is_as_shown, f"$ {command.script}\nexited with {status}, and printed:\n{printed}"
