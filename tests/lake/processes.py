"""Work for other processes, which the tests kill, starve and race."""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress

import noniid_lib
from noniid_lib.errors import StaleRunError
from tests.lake.file_systems import LACKS
from tests.lake.sample import publish, stage, version_id

LONG = int(os.environ.get("NONIID_TEST_KILLS", "0"))
"""How many real runs to kill. Set, it also selects the long form of the other tests."""

_STEPS = {"open", "os.mkdir", "os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir"}

# Children are forked from a process that has done the slow imports and started no threads.
context = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
context.set_forkserver_preload(["pandas", "pytest", "noniid_lib.api.running", "scipy.sparse.csgraph", __name__])


def start(work, *args):
    process = context.Process(target=_enter, args=(dict(os.environ), work, args), daemon=True)
    process.start()
    return process


def finish(process):
    process.join(300)
    process.kill()
    return process.exitcode


def _enter(environment, work, args):
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        work(*args)


def publish_and_prune(lake, number):
    publish(lake, number)
    lake.prune(1)


def die_at(step, how, work, *args):
    """Send ourselves a signal just before the given change to the file system."""
    steps = iter(range(step - 1, -1, -1))

    def hook(event, _):
        if event in _STEPS and next(steps, None) == 0:
            os.kill(os.getpid(), how)

    sys.addaudithook(hook)
    with suppress(KeyboardInterrupt):
        work(*args)
    os._exit(1 if next(steps, None) is None else 0)


def stage_and_wait(lake, number, ready):
    stage(lake, number)
    ready.set()
    signal.pause()


def write_many(lake, numbers, together):
    together.wait()
    for number in numbers:
        publish(lake, number)


def churn(lake, numbers, lacking, together):
    """Publish, tag, roll back and prune, where all rivals use the same few versions."""
    if lacking:
        LACKS[lacking](setattr)
    together.wait()
    name = f"tag-{os.getpid()}"
    for number in numbers:
        publish(lake, number)
        with suppress(StaleRunError):
            lake.promote(version_id(numbers[0]))
        with suppress(StaleRunError):
            lake.tag(version_id(number), name)
        lake.prune(1)
        if name in lake.state().tags:
            assert lake.find(version_id(number)).intact()
            lake.untag(name)


def run_recipe(recipe, ready):
    ready.wait()
    noniid_lib.run(recipe)
