"""Tries seeds in other processes, so that a crash or a hang fails one seed and not the run."""

from __future__ import annotations

import multiprocessing
import queue
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .case import Case
from .shrinking import shrunk
from .trial import Outcome, try_case

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


@dataclass(frozen=True)
class Settings:
    devices: Sequence[str]
    patience: float  # The seconds after which a seed counts as hung.
    shrinks: bool


def serve(connection: Connection, settings: Settings) -> None:
    while True:
        seed = connection.recv()
        case = Case.of_seed(seed)
        outcome = try_case(seed, case, settings.devices)
        connection.send(shrunk(case, outcome, settings.devices) if outcome.failure and settings.shrinks else outcome)


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(other_end, self.settings), daemon=True)
        self.process.start()
        other_end.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()

    def try_seed(self, seed: int) -> Outcome:
        patience = self.settings.patience
        self.connection.send(seed)
        try:
            if self.connection.poll(patience):
                outcome: Outcome = self.connection.recv()
                return outcome
            failure, details = "hang", f"no result in {patience} s"
        except (EOFError, ConnectionResetError):
            self.process.join()
            failure, details = "crash", f"the process ended with status {self.process.exitcode}"
        self.stop()
        self.start()
        case = Case.of_seed(seed)
        drawn = [call.transform for call in case.calls]
        return Outcome(seed, drawn, failure=failure, report=f"{details}\n{case.reproducer()}")


def outcomes(seeds: Sequence[int], settings: Settings, jobs: int) -> Iterator[Outcome]:
    workers = [Worker(settings) for _ in range(jobs)]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def try_seed(seed: int) -> Outcome:
        worker = idle.get()
        try:
            return worker.try_seed(seed)
        finally:
            idle.put(worker)

    try:
        with ThreadPoolExecutor(jobs) as threads:
            yield from threads.map(try_seed, seeds)
    finally:
        for worker in workers:
            worker.stop()
