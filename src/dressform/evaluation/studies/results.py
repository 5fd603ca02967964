"""Score a study's votes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dressform.evaluation.studies.study import Study
from dressform.metrics.estimates import Estimate, estimate_crossed_mean


@dataclass(frozen=True)
class StudyResult:
    """The fields are the keys of `study score --json`."""

    group: str | None  # None for all participants
    name: str
    estimate: Estimate
    votes: int


def score_study(study: Study) -> Iterator[StudyResult]:
    """Yield each metric for all participants, then for each group.

    Votes on one trial are correlated, and so are votes by one participant. The intervals include both effects.
    """
    with study.open_transaction() as database:
        votes = database.execute(
            "SELECT cohort, participant, trial, real, answer FROM questions JOIN trials ON trials.id = trial"
            " JOIN participants ON participants.id = participant WHERE answer != 'lapsed'"
        ).fetchall()
    for group in [None, *sorted({vote[0] for vote in votes})]:
        metrics = defaultdict[str, list[tuple[int | str, int | str, float]]](list)
        for _, participant, trial, is_real, answer in (vote for vote in votes if group in (None, vote[0])):
            if study.is_pairwise:
                metrics["prefers_a"].append((trial, participant, answer == "a"))
            else:
                metrics["accuracy"].append((participant, trial, (answer == "real") == bool(is_real)))
                name = "real_called_real" if is_real else "synthesised_called_real"
                metrics[name].append((participant, trial, answer == "real"))
        for name, observations in sorted(metrics.items()):
            estimate = estimate_crossed_mean(observations)
            if estimate.interval:
                estimate = replace(estimate, interval=(max(estimate.interval[0], 0), min(estimate.interval[1], 1)))
            yield StudyResult(group, name, estimate, len(observations))
