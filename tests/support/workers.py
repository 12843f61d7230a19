"""Workers that start quickly and have the launcher's traps in them."""

import multiprocessing
import os
from functools import cache
from multiprocessing import forkserver
from types import SimpleNamespace
from unittest import mock

from devtools.workers import WorkerProcess
from tests.support.docs import ROOT
from tests.support.program import variables_of


def _launch(*arguments):
    from tests.support.launcher import launch

    launch(*arguments)


@cache
def forker():
    """Call it before starting threads: changing the environment can crash one that is reading it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.launcher", "tests.support.trial", "pytest"])
    path = os.pathsep.join([str(ROOT), str(ROOT / "stream")])
    # A thread pool doesn't survive a fork.
    with mock.patch.dict(os.environ, PYTHONPATH=path, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"):
        forkserver.ensure_running()
    return context


class TrappedWorker(WorkerProcess):
    def __init__(self, settings, folder, arguments=(), traps=()):
        folder.mkdir()
        for name in ("log", *traps):
            (folder / name).touch()
        launch = (list(map(str, arguments)), variables_of(settings), folder)
        process = forker().Process(target=_launch, args=launch, daemon=True)
        process.start()
        super().__init__(SimpleNamespace(pid=process.pid, poll=lambda: process.exitcode), folder)

    def trap(self, name):
        """Set one of the launcher's traps. Returns a test of whether it has sprung."""
        (self.folder / name).touch()
        return lambda: not (self.folder / name).exists()
