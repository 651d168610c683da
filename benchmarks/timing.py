"""Times a command as a whole process."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

QUIET = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "HEADWATER_OFFLINE": "1"}


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_megabytes: float


def timed(folder: Path, *command: str | Path, **environment: str) -> Timed:
    with TemporaryFile("w+") as output:
        started = time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | QUIET | environment, stdout=output, stderr=output
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            sys.exit(f"{output.read()[-4000:]}\n{' '.join(map(str, command))} failed in {folder}.")
    return Timed(seconds, usage.ru_maxrss / 1024)


def headwater(project: Path, *arguments: str) -> Timed:
    return timed(project, sys.executable, "-m", "headwater", *arguments)
