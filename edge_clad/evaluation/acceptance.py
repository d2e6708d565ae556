"""Whether a station meets stated limits, and the counts by which people judge that."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from edge_clad.errors import EdgeCladError
from edge_clad.evaluation.evaluate import Evaluation, Scores
from edge_clad.inference.confidence import rate_at_most


class Tally(NamedTuple):
    """So many wrong verdicts among so many photos."""

    wrong: int
    total: int

    def __str__(self) -> str:
        return f"{self.wrong} of {self.total} ({percent(self.wrong / self.total)})" if self.total else "no photos"

    @property
    def at_most(self) -> str:
        return percent(rate_at_most(self.wrong, self.total)) if self.total else "-"


@dataclass(frozen=True)
class Check:
    """One product against one limit."""

    task: str
    measure: str
    wrong: int
    total: int
    limit: float
    is_met: bool
    """By the rate that was counted."""
    is_proven: bool
    """By its upper bound too, which takes more photos."""

    def __str__(self) -> str:
        outcome = "met" if self.is_proven else "met, but not with 95% confidence" if self.is_met else "NOT MET"
        return f"{self.task}, {self.measure}: {Tally(self.wrong, self.total)}, limit {self.limit * 100:g}%: {outcome}"


def percent(rate: float) -> str:
    return f"{rate:.2%}" if 0 < rate < 0.01 else f"{rate:.1%}"


def false_rejects(scores: Scores) -> Tally:
    return Tally(scores.false_rejects, scores.good)


def missed_defects(scores: Scores) -> Tally:
    return Tally(scores.missed_defects, scores.defective)


def missed_by_kind(evaluation: Evaluation, task: str) -> dict[str, Tally]:
    """The kind with the largest share of misses comes first."""
    kinds = [(photo.kind, photo.is_wrong) for photo in evaluation.photos if photo.task == task and photo.kind]
    missed = Counter(kind for kind, is_wrong in kinds if is_wrong)
    tallies = {kind: Tally(missed[kind], total) for kind, total in Counter(kind for kind, _ in kinds).items()}
    return dict(sorted(tallies.items(), key=lambda each: -each[1].wrong / each[1].total))


def check_limits(evaluation: Evaluation, max_false_rejects: float | None, max_missed: float | None) -> list[Check]:
    """Each product must meet each limit by itself, so that an easy one cannot make up for another."""
    checks = []
    for scores in evaluation.tasks:
        for measure, parts, (wrong, total), limit in (
            ("false rejects", "good", false_rejects(scores), max_false_rejects),
            ("missed defects", "bad", missed_defects(scores), max_missed),
        ):
            if limit is None:
                continue
            if not total:
                raise EdgeCladError(f"a limit on {measure} needs photos of {parts} parts, and {scores.task} has none")
            is_met = wrong <= round(limit * total, 9)
            checks.append(Check(scores.task, measure, wrong, total, limit, is_met, rate_at_most(wrong, total) <= limit))
    return checks
