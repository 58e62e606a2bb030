"""Running the replicates that a study still lacks, and keeping those that have finished."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from tqdm import tqdm

from gpucp.studies.checkpoint import Checkpoint
from gpucp.studies.chunks import run_in_chunks
from gpucp.studies.parts import Parts, n_replicates
from gpucp.studies.replicates import Records, Replicates
from gpucp.studies.summary import StudyResult

PROGRESS_AFTER_SECONDS = 2


class StudyInterrupted(KeyboardInterrupt):
    """Ctrl-C during a study, of whose `total` replicates over all designs `finished` are kept."""

    def __init__(self, run: Run) -> None:
        self._run, self.finished, self.total = run, run.n_finished, run.total
        self.is_saved = run.checkpoint is not None and not run.checkpoint.unsaved
        kept = f"{self.finished:,} of {self.total:,} replicates are finished"
        super().__init__(f"{kept}. This exception has their .result, and .resume() runs the rest")

    @cached_property
    def result(self) -> StudyResult | None:
        """Of each design's first replicates, as far as none is missing. None if there are none."""
        return self._run.result()

    def resume(self) -> StudyResult:
        """The result that the study would have had."""
        return self._run.finish()


class Run:
    """`summarise` takes the records of each design, none if it has not begun, and the name of the device."""

    def __init__(
        self, runners: Sequence[Replicates], designs: Sequence[Any], replicates: int, checkpoint: Checkpoint | None,
        client: Any, shows_progress: bool, summarise: Callable[[list[list[Records]], str], StudyResult],
    ) -> None:  # fmt: skip
        self.runners, self.designs, self.replicates, self.checkpoint = runners, designs, replicates, checkpoint
        self.client, self.shows_progress, self.summarise = client, shows_progress, summarise
        self.total, self.devices = replicates * len(designs), set[str]()
        self.parts, self.lock = [Parts() for _ in designs], threading.Lock()
        for design, first, part in checkpoint.load() if checkpoint else ():
            self.parts[design].add(first, part)

    @property
    def n_finished(self) -> int:
        return self.total - sum(len(gap) for _, gap in self._missing())

    def finish(self) -> StudyResult:
        try:
            self._run_missing()
        except BaseException as error:
            if self.checkpoint:
                with self.lock:
                    self.checkpoint.save()
            if isinstance(error, KeyboardInterrupt):
                raise StudyInterrupted(self) from None
            raise
        if self.checkpoint:
            self.checkpoint.remove()
        return self.summarise(self._records(), self._device())

    def result(self) -> StudyResult | None:
        records = [each if each and each[0]["test_size"].any() else [] for each in self._records()]
        return self.summarise(records, self._device()) if any(records) else None

    def _records(self) -> list[list[Records]]:
        return [parts.joined() for parts in self.parts]

    def _device(self) -> str:
        return "+".join(sorted(self.devices)) or self.runners[0].device.name

    def _missing(self) -> list[tuple[int, range]]:
        return [(design, gap) for design, parts in enumerate(self.parts) for gap in parts.gaps(self.replicates)]

    def _run_missing(self) -> None:
        if (finished := self.n_finished) and self.shows_progress:
            print(f"Resuming after {finished:,} of {self.total:,} replicates.", file=sys.stderr)
        bar = tqdm(
            total=self.total, initial=finished, unit=" replicates", delay=PROGRESS_AFTER_SECONDS,
            disable=not self.shows_progress, leave=False,
        )  # fmt: skip
        stopped = False

        def keep(design: int, first: int, part: list[Records]) -> None:
            with self.lock:
                if stopped:  # a thread's chunk that ended late, which a resumed run may be cutting anew
                    return
                self.parts[design].add(first, part)
                if self.checkpoint:
                    self.checkpoint.add((design, first, part))
                bar.update(n_replicates(part))

        try:
            if self.client is None:
                for design, gap in self._missing():
                    run_in_chunks(self.runners[design], gap, partial(keep, design))
            else:
                from gpucp.studies.cluster import run_on_cluster

                inputs = self.runners[0].inputs
                run_on_cluster(self.client, inputs, self.designs, self._missing(), keep, self.devices.add)
        finally:
            with self.lock:
                stopped = True
            bar.close()
