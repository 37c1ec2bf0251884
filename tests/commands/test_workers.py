"""Workers that are busy for ever must not outlast an interrupt, or their parent."""

import os
import signal

import pytest

BUSY = """
import os, threading
from bayestwin.jobs.workers import Processes

def for_ever():
    os.write(2, b"busy\\n")
    threading.Event().wait()

with Processes(2) as pool:
    for job in [pool.submit(for_ever) for _ in range(9)]:
        job.result()
"""


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)], ids=["^C", "kill"]
)
def test_workers_stop_with_their_parent(start, send, number):
    parent = start("-c", BUSY)
    assert [parent.stderr.readline() for _ in range(2)] == ["busy\n"] * 2
    send(parent.pid, number)
    # The workers share this pipe, so it ends only when they have. The limit just stops a hang.
    _, rest = parent.communicate(timeout=120)
    assert (parent.returncode, "busy\n" in rest) == (-number, False)
