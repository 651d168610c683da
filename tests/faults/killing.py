"""Does something to a workspace in another process, and kills that with SIGKILL if it takes too long."""

import os
import signal
import time
from datetime import timedelta

from tests.forks import FORKS

CHILD = """
import os
from headwater import clock
from headwater.tables.binding import bind_project

os.environ.update(environment)
clock.now = lambda now=clock.now, ahead=ahead: now() + ahead
bind_project(workspace.project)
pipe.send("ready")
getattr(workspace, method)(*arguments, **options)
pipe.send("done")
"""


def kill_after(seconds, workspace, method, *arguments, ahead=timedelta(), **options):
    """Returns how long the workspace's method took, or None if it was killed first. `ahead` moves the clock."""
    ours, pipe = FORKS.Pipe()
    names = {"workspace": workspace, "method": method, "arguments": arguments, "options": options}
    names |= {"pipe": pipe, "ahead": ahead, "environment": dict(os.environ)}
    child = FORKS.Process(target=exec, args=(CHILD, names))
    child.start()
    pipe.close()
    assert ours.recv() == "ready"
    started = time.perf_counter()
    has_ended = ours.poll(seconds)
    took = time.perf_counter() - started
    if has_ended:
        assert ours.recv() == "done"
    else:
        os.kill(child.pid, signal.SIGKILL)
    child.join()
    return took if has_ended else None
