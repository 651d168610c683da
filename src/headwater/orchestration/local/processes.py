"""A group of child processes that ends whole, with everything they started."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from headwater.errors import TransientError

_GRACE_SECONDS = 5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Processes:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._folder = folder
        self._environment = environment
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *python_arguments: str) -> None:
        # A session of its own keeps Ctrl-C from reaching it, and names all that it forks.
        with self._log(name).open("wb") as log:
            self._running[name] = subprocess.Popen(
                [sys.executable, *python_arguments],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def finish(self, name: str) -> None:
        if self._running[name].wait() != 0:
            raise self._failure(name)
        del self._running[name]

    def require_alive(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._failure(name)

    def stop(self) -> None:
        with _signals_handled_by(signal.SIG_IGN):  # a second Ctrl-C must not cut the clean-up short
            family = self._family()
            for process in family:
                with suppress(psutil.Error):
                    process.terminate()
            psutil.wait_procs(family, timeout=_GRACE_SECONDS)
            survivors = [each for each in {*family, *self._family()} if each.is_running()]
            for process in survivors:
                with suppress(psutil.Error):
                    process.kill()
            psutil.wait_procs(survivors, timeout=1)
            for child in self._running.values():
                child.wait()

    def _family(self) -> set[psutil.Process]:
        """Descendants, and orphans that are still in a child's session."""
        sessions = {each.pid for each in self._running.values()}
        family = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) in sessions:
                    family |= {process, *process.children(recursive=True)}
        return family

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def _failure(self, name: str) -> TransientError:
        last = self._log(name).read_text(errors="replace").splitlines()[-8:]
        return TransientError("\n".join([f"Airflow's {name} stopped. {self._log(name)} ends with:", *last]))


@contextmanager
def supervised(folder: Path, environment: Mapping[str, str]) -> Iterator[Processes]:
    """A closed terminal or a `kill` stops the group as Ctrl-C does."""
    processes = Processes(folder, environment)
    with _signals_handled_by(signal.default_int_handler):
        try:
            yield processes
        finally:
            processes.stop()


@contextmanager
def _signals_handled_by(handler: "signal._HANDLER") -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, handler) for each in _STOP_SIGNALS if is_main}
    try:
        yield
    finally:
        for each, previous in before.items():
            signal.signal(each, previous)
