"""The finished ranges of one design's replicates."""

from __future__ import annotations

from collections.abc import Iterator

from gpucp.studies.replicates import Records, join_records


def n_replicates(part: list[Records]) -> int:
    return len(part[0]["sample_size"])


class Parts:
    """Each has the records of every estimator. They end in any order, and do not overlap."""

    def __init__(self) -> None:
        self.by_first: dict[int, list[Records]] = {}

    def add(self, first: int, part: list[Records]) -> None:
        self.by_first[first] = part

    def gaps(self, end: int) -> Iterator[range]:
        """The replicates below `end` that are in no part."""
        reached = 0
        for first, count in [*self._spans(), (end, 0)]:
            if first > reached:
                yield range(reached, first)
            reached = first + count

    def joined(self, first: int = 0) -> list[Records]:
        """From `first` up to a gap, beyond which the quick replicates would be over-represented."""
        unbroken = []
        while first in self.by_first:
            unbroken.append(self.by_first[first])
            first += n_replicates(unbroken[-1])
        return [join_records(of_estimator) for of_estimator in zip(*unbroken, strict=True)]

    def _spans(self) -> list[tuple[int, int]]:
        return [(first, n_replicates(part)) for first, part in sorted(self.by_first.copy().items())]
