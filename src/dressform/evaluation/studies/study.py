"""A study's database: its trials, the questions assigned to each participant, and their votes."""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dressform.errors import DataError, format_path
from dressform.imaging.discovery import STUDY_DATABASE_FILENAME

FORMAT_VERSION = 1
VOTES_PER_PAIR = 4  # from each group
PRIMING_PAIR_COUNT = 2
QUESTIONS_PER_CLASS = 25
# An unanswered question reserves one of its pair's votes for this long. Its participant can still answer it later.
QUESTION_TIMEOUT_SECONDS = 600
# `real` is NULL in a pairwise study. `answer` is "a" or "b", whichever side that was on, or "real" or "made".
# Release 0.5.0 also stored "lapsed" for a question that timed out, which counts as neither asked nor answered.
SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE systems (name TEXT);
CREATE TABLE trials (id INTEGER PRIMARY KEY, product TEXT, given TEXT, choices TEXT, real INTEGER);
CREATE TABLE participants (id TEXT PRIMARY KEY, cohort TEXT, priming TEXT);
CREATE TABLE questions (
    participant TEXT, number INTEGER, trial INTEGER, flipped INTEGER, asked REAL, answer TEXT,
    PRIMARY KEY (participant, number)
);
CREATE INDEX by_trial ON questions (trial);
"""
_random = secrets.SystemRandom()


class Trial(NamedTuple):
    id: int
    product_hash: str
    choices_json: str
    is_real: bool


@dataclass(frozen=True)
class Question:
    """Images are given by file name. No field reveals which system made an image, or whether it is real."""

    number: int
    given: list[str]  # the product, and in a pairwise study the person
    choices: list[str]  # two images to compare, or one to classify
    priming: list[list[str]]  # (real, synthesised) examples, with the first question only
    answered_count: int
    total_count: int  # in a pairwise study, it falls as other members of the group vote


class Study:
    """Each vote is committed before it is acknowledged. Threads and processes may share a study."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        if not (directory / STUDY_DATABASE_FILENAME).is_file():
            raise DataError(f"{format_path(directory)}: not a study directory; it has no {STUDY_DATABASE_FILENAME}")
        with self.open_transaction() as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise DataError(f"{format_path(directory)}: this study needs a later release of Dressform")
            self.systems: list[str] = [name for (name,) in database.execute("SELECT name FROM systems ORDER BY rowid")]

    @property
    def is_pairwise(self) -> bool:
        return len(self.systems) == 2

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.directory / STUDY_DATABASE_FILENAME, timeout=30)) as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.Error as error:
            raise DataError(f"the study's {STUDY_DATABASE_FILENAME} cannot be used: {error}") from error

    def add_participant(self, group: str) -> str:
        """Return the new participant's id."""
        participant_id = secrets.token_urlsafe(16)
        with self.open_transaction() as database:
            priming = [] if self.is_pairwise else _assign_realism_questions(database, participant_id)
            database.execute("INSERT INTO participants VALUES (?, ?, ?)", (participant_id, group, json.dumps(priming)))
        return participant_id

    def get_next_question(self, participant_id: str) -> Question | None:
        """Return the first unanswered question, or None at the end. Raise `KeyError` for an unknown id."""
        with self.open_transaction() as database:
            participant = database.execute(
                "SELECT cohort, priming FROM participants WHERE id = ?", [participant_id]
            ).fetchone()
            if participant is None:
                raise KeyError(participant_id)
            group, priming = participant
            unassigned_count = _assign_pair(database, participant_id, group) if self.is_pairwise else 0
            row = database.execute(
                "SELECT number, given, choices, flipped FROM questions JOIN trials ON trials.id = trial"
                " WHERE participant = ? AND answer IS NULL ORDER BY number",
                [participant_id],
            ).fetchone()
            answered_count, assigned_count = database.execute(
                "SELECT count(answer), count(*) FROM questions WHERE participant = ? AND answer IS NOT 'lapsed'",
                [participant_id],
            ).fetchone()
        if row is None:
            return None
        number, given, choices, is_flipped = row
        return Question(
            number=number,
            given=json.loads(given),
            choices=json.loads(choices)[:: -1 if is_flipped else 1],
            priming=json.loads(priming) if number == 1 else [],
            answered_count=answered_count,
            total_count=assigned_count + unassigned_count,
        )

    def record_answer(self, participant_id: str, number: int, first: bool) -> None:
        """Record a vote for the left image or for "real" if `first`, else for the other choice.

        A repeated vote is ignored, so that clients can retry. Raise `KeyError` if there is no such question.
        """
        answers = ("a", "b") if self.is_pairwise else ("real", "made")
        with self.open_transaction() as database:
            cursor = database.execute(
                "UPDATE questions SET answer = coalesce(answer, CASE WHEN flipped != ? THEN ? ELSE ? END)"
                " WHERE participant = ? AND number = ? AND answer IS NOT 'lapsed'",
                (first, *answers, participant_id, number),
            )
            if cursor.rowcount == 0:
                raise KeyError((participant_id, number))


def sample_trials(trials: list[Trial]) -> tuple[list[Trial], list[Trial]]:
    """Return random real trials and synthesised trials for one participant, all of different products."""
    required_count = QUESTIONS_PER_CLASS + PRIMING_PAIR_COUNT
    real, synthetic = (
        {trial.product_hash: trial for trial in _random.sample(trials, len(trials)) if trial.is_real == is_real}
        for is_real in (True, False)
    )
    # Synthesised trials may use a product of both classes only if `required_count` real trials remain.
    common_products = sorted(real.keys() & synthetic.keys())
    _random.shuffle(common_products)
    candidates = sorted(synthetic.keys() - real.keys()) + common_products[: max(len(real) - required_count, 0)]
    if min(len(real), len(candidates)) < required_count:
        raise DataError(
            f"the study needs {required_count} real and {required_count} synthesised images, all of different products"
        )
    synthetic_products = _random.sample(candidates, required_count)
    real_products = _random.sample(sorted(real.keys() - synthetic_products), required_count)
    return [real[product] for product in real_products], [synthetic[product] for product in synthetic_products]


def _assign_realism_questions(database: sqlite3.Connection, participant_id: str) -> list[list[str]]:
    """Insert all of a participant's questions, and return their priming pairs."""
    trials = [Trial(*row) for row in database.execute("SELECT id, product, choices, real FROM trials")]
    real, synthetic = sample_trials(trials)
    priming = [
        json.loads(real.pop().choices_json) + json.loads(synthetic.pop().choices_json)
        for _ in range(PRIMING_PAIR_COUNT)
    ]
    shuffled_trials = _random.sample(real + synthetic, 2 * QUESTIONS_PER_CLASS)
    rows = [(participant_id, number, trial.id) for number, trial in enumerate(shuffled_trials, start=1)]
    database.executemany("INSERT INTO questions VALUES (?, ?, ?, 0, 0, NULL)", rows)
    return priming


def _assign_pair(database: sqlite3.Connection, participant_id: str, group: str) -> int:
    """Renew the participant's unanswered question, or assign the unseen pair with the fewest votes from `group`.

    Return how many other pairs are still available to the participant.
    """
    now = time.time()
    available_trials = database.execute(
        """
        SELECT id FROM (
            SELECT id, (
                SELECT count(*) FROM questions JOIN participants ON participants.id = participant
                WHERE trial = trials.id AND cohort = :group
                    AND (answer != 'lapsed' OR (answer IS NULL AND asked >= :min_asked))
            ) AS vote_count FROM trials
        )
        WHERE vote_count < :max_votes
            AND id NOT IN (SELECT trial FROM questions WHERE participant = :participant AND answer IS NOT 'lapsed')
        ORDER BY vote_count, random()
        """,
        {
            "participant": participant_id,
            "group": group,
            "min_asked": now - QUESTION_TIMEOUT_SECONDS,
            "max_votes": VOTES_PER_PAIR,
        },
    ).fetchall()
    renewed_count = database.execute(
        "UPDATE questions SET asked = ? WHERE participant = ? AND answer IS NULL", (now, participant_id)
    ).rowcount
    if available_trials and not renewed_count:
        (trial_id,) = available_trials.pop(0)
        database.execute(
            "INSERT INTO questions"
            " SELECT :participant, 1 + count(*), :trial, :flipped, :now, NULL"
            " FROM questions WHERE participant = :participant",
            {"participant": participant_id, "trial": trial_id, "flipped": _random.getrandbits(1), "now": now},
        )
    return len(available_trials)
