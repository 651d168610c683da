"""Runs the command line in a fork of a process that has the libraries imported, which saves a second each time."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["tests.workspace", "headwater.ingest.load_task", "headwater.erasure.erasing", "pandas", "rich.table", "typer"]
)


def run_headwater(arguments, cwd, environment, typed=""):
    """Gives what `subprocess.run` would for `python -m headwater`."""
    with TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for file, text in zip(streams, (typed, "", ""), strict=True):
            file.write_text(text, "utf-8")
        child = FORKS.Process(target=_main, args=(list(map(str, arguments)), cwd, dict(environment), streams))
        child.start()
        child.join()
        return subprocess.CompletedProcess(
            arguments, child.exitcode, *(each.read_text("utf-8") for each in streams[1:])
        )


def _main(arguments, cwd, environment, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for number, file in enumerate(streams):
        os.dup2(os.open(file, os.O_RDWR), number)
    sys.stdin, sys.argv = os.fdopen(0, encoding="utf-8", closefd=False), ["headwater", *arguments]
    from headwater.cli.main import main

    main()
