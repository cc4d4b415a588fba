"""Checks seeds in several processes, and outlives those that crash or hang."""

import faulthandler
import multiprocessing
import sys
import time
import traceback
from collections import Counter
from multiprocessing.connection import wait

from random_graphs.check import SETTINGS, Verdict, check
from random_graphs.judge import context

HANG_SECONDS = 180
SEEDS_PER_PROCESS = 500  # a context keeps every kernel that it has compiled


def serve(pipe, options):
    faulthandler.enable()
    pipe.send(context(options.provider, SETTINGS[options.provider][0]).info().device)
    for seed in iter(pipe.recv, None):
        try:
            pipe.send(check(seed, options.provider, options.save, options.set))
        except Exception:
            pipe.send(Verdict(Counter(), f"seed {seed}: {traceback.format_exc(-3)}"))


class Worker:
    def __init__(self, options):
        spawner = multiprocessing.get_context("spawn")
        self.pipe, theirs = spawner.Pipe()
        self.process = spawner.Process(target=serve, args=(theirs, options), daemon=True)
        self.process.start()
        theirs.close()
        self.seed, self.since, self.served = None, time.monotonic(), 0

    def give(self, seed):
        self.seed, self.since = seed, time.monotonic()
        self.served += 1
        self.pipe.send(seed)

    def answer(self):
        """The device's name at first, and then verdicts. A worker that has none is stopped."""
        try:
            if self.pipe.poll():
                return self.pipe.recv()
            what = "hung"
        except (EOFError, ConnectionError):
            what = "crashed"
        self.stop()
        if self.seed is None:
            sys.exit("the provider could not be opened")
        return Verdict(Counter(), f"seed {self.seed}: {what}")

    def stop(self):
        self.process.kill()
        self.process.join()


def answers(options):
    """What the workers say, until the seeds or the time run out."""
    seeds = list(reversed(options.seeds))
    end = time.monotonic() + options.seconds
    workers = [Worker(options) for _ in range(options.processes)]
    while workers and time.monotonic() < end:
        ready = wait([worker.pipe for worker in workers], timeout=1)
        for worker in list(workers):
            if worker.pipe not in ready and time.monotonic() < worker.since + HANG_SECONDS:
                continue
            yield worker.answer()
            if seeds and worker.process.is_alive() and worker.served < SEEDS_PER_PROCESS:
                worker.give(seeds.pop())
                continue
            worker.stop()
            workers.remove(worker)
            workers += [Worker(options)] if seeds else []
    for worker in workers:
        worker.stop()
        if worker.seed is not None:
            print(f"seed {worker.seed} was cut off after {time.monotonic() - worker.since:.0f} s")
