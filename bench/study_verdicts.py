"""The rule that turns the hypothesis tests of any claim into a verdict."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from fastmu2v.evaluation.significance import compute_corrected_p_value, format_significance

type Verdict = Literal["holds", "fails", "unclear", "untestable"]
type Relation = Literal[">", "=", "<="]

_VERDICTS_WORST_FIRST: list[Verdict] = ["fails", "unclear", "holds"]
_MAX_LISTED_HYPOTHESES = 4


@dataclass(frozen=True)
class Hypothesis:
    """The relation that the paper expects between two samples, of one value per split or seed."""

    name: str
    first: pd.Series[float]
    expected: Relation
    second: pd.Series[float]
    comparison_count: int = 1  # the comparisons from which this one was selected post hoc

    def get_verdict(self, significance: str | None) -> Verdict:
        if significance == "ns":
            return "unclear" if self.expected == ">" else "holds"
        observed = ">" if self.first.mean() > self.second.mean() else "<="
        return "holds" if observed == self.expected else "fails"

    def format_means(self) -> str:
        return f"{self.name}: {_format_mean(self.first)} vs {_format_mean(self.second)}"


@dataclass(frozen=True)
class Claim:
    section: str
    text: str
    hypotheses: list[Hypothesis] = field(default_factory=list)
    reason: str = ""  # why there are no hypotheses

    def compute_verdict(self) -> tuple[Verdict, str]:
        """Return the worst verdict, and the means. Of many hypotheses, the worst two are listed."""
        if not (hypotheses := self.hypotheses):
            return "untestable", self.reason
        comparison_count = sum(hypothesis.comparison_count for hypothesis in hypotheses)
        symbols = [
            format_significance(compute_corrected_p_value(h.first, h.second, comparison_count))
            for h in hypotheses
        ]
        verdicts = list(map(Hypothesis.get_verdict, hypotheses, symbols, strict=True))
        ranks = list(map(_VERDICTS_WORST_FIRST.index, verdicts))
        indices, prefix = list(range(len(hypotheses))), ""
        if len(hypotheses) > _MAX_LISTED_HYPOTHESES:
            differences = [abs(h.first.mean() - h.second.mean()) for h in hypotheses]
            indices = sorted(indices, key=lambda index: (ranks[index], -differences[index]))[:2]
            prefix = f"{verdicts.count('holds')} of {len(hypotheses)} tests agree. "
        details = (f"{hypotheses[index].format_means()} ({symbols[index]})" for index in indices)
        return _VERDICTS_WORST_FIRST[min(ranks)], prefix + "; ".join(details)


def _format_mean(sample: pd.Series[float]) -> str:
    return f"{sample.mean():.{0 if abs(sample.mean()) >= 10 else 3}f}"
