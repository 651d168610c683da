import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long


def test_the_tutorials_commands_print_what_its_comments_say(tmp_path):
    page = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    promised = re.findall(r"^# (.*)", script, re.MULTILINE)
    assert len(promised) == 9
    assert re.search(".*".join(map(re.escape, promised)), done.stdout, re.DOTALL), done.stdout
