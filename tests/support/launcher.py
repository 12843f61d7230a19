"""Runs the real `cardwatch worker` with traps in it, each sprung by a file that a test creates.

Workers are forked from a server that has imported this module, so one starts in about a second.
"""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path

from aiokafka import AIOKafkaProducer

from cardwatch.agents.delivery import recovery, snapshots
from cardwatch.agents.group.hooks import GroupApp
from cardwatch.agents.service import rehearse
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.cli.main import main
from cardwatch.engine.shard import Shard


def launch(arguments, variables, folder):
    for name in [name for name in os.environ if name.startswith("CARDWATCH_")]:
        del os.environ[name]
    os.environ.update(variables)
    os.chdir(folder)
    with Path("log").open("ab") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    _set_traps()
    sys.argv = ["cardwatch", "worker", *arguments]
    main()


def _sprung(trap):
    try:
        Path(trap).unlink()
    except FileNotFoundError:
        return False
    return True


def _signal_if(trap, number):
    if _sprung(trap):
        os.kill(os.getpid(), number)


def _set_traps():
    fill, commit, deliver_all = Shard.fill, AIOKafkaProducer.commit_transaction, GroupApp.deliver_all
    send_chunks, read_checkpoint, start = snapshots.send_until_sent, recovery.read_checkpoint, GroupApp.start

    def trapped_fill(self, sheet, start, stop, watermark=None):
        if _sprung("raise-in-batch"):
            fill(self, sheet, start, stop // 2, watermark)
            raise RuntimeError("raised in mid-batch")
        fill(self, sheet, start, stop, watermark)

    async def trapped_commit(self):
        if _sprung("block-the-loop"):
            time.sleep(3600)
        _signal_if("die-before-commit", signal.SIGKILL)
        _signal_if("freeze-before-commit", signal.SIGSTOP)
        await commit(self)
        _signal_if("die-after-commit", signal.SIGKILL)

    async def trapped_send_chunks(producer, chunks):
        offsets = await send_chunks(producer, chunks)
        _signal_if("die-in-snapshot", signal.SIGKILL)
        return offsets

    async def trapped_read_checkpoint(reader, place):
        checkpoint = await read_checkpoint(reader, place)
        _signal_if("freeze-in-restore", signal.SIGSTOP)
        if _sprung("hang-in-restore"):
            await asyncio.Future()
        return checkpoint

    async def trapped_deliver_all(self, fetches):
        async def trapped():
            async for fetch in fetches:
                if _sprung("hang-an-agent"):
                    await asyncio.Future()
                if _sprung("raise-in-agent"):
                    raise RuntimeError("raised in an agent")
                yield fetch

        await deliver_all(self, trapped())

    async def trapped_start(self):
        if _sprung("hang-in-join"):
            await asyncio.Future()
        await start(self)

    Shard.fill = trapped_fill
    AIOKafkaProducer.commit_transaction = trapped_commit
    snapshots.send_until_sent = trapped_send_chunks
    recovery.read_checkpoint = trapped_read_checkpoint
    GroupApp.deliver_all = trapped_deliver_all
    GroupApp.start = trapped_start


rehearse(WorkerSettings(), learning=True)
