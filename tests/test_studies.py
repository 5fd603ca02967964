"""User studies with scripted participants, who identify each image by its color."""

import io
import json
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from PIL import Image

from dressform.evaluation.studies import study as study_module
from dressform.evaluation.studies.results import score_study
from dressform.evaluation.studies.study import Study
from dressform.web.study import create_study_app


@pytest.fixture
def open_client(host_app, study_images):
    @contextmanager
    def open_client():
        with (
            host_app(create_study_app(Study(Path("study")), None)) as url,
            httpx.Client(base_url=f"{url}v1/", trust_env=False) as client,
        ):
            yield client

    return open_client


@pytest.fixture
def small_study(run_cli, study_images):
    """A pairwise study of three pairs."""
    assert run_cli("study", "ab", "a", "b", "--pairs", "few.txt", "--dataset", "real", "-o", "study") == 0
    return Study(Path("study"))


def run_participant(client, group, prefers_first):
    """Answer every question. Return the (source, product index) of the choices on each screen."""

    def identify_image(filename):
        image = Image.open(io.BytesIO(client.get(f"pictures/{filename}").content))
        assert (image.height, image.info.get("xmp")) == (64, None)
        red, green, _ = image.getpixel((9, 9))
        return ("real", "a", "b")[round(red / 100)], round(green / 4)

    participant_id, screens = client.post("participants", json={"group": group}).json(), []
    while question := client.get(f"participants/{participant_id}/question").json():
        screens += [list(map(identify_image, names)) for names in (*question["priming"], question["choices"])]
        for first in (prefers_first(screens[-1]), not prefers_first(screens[-1])):  # only the first vote counts
            response = client.post(f"participants/{participant_id}/votes/{question['number']}", json={"first": first})
            assert response.status_code == 204
    return screens


def read_scores(run_cli, capsys):
    capsys.readouterr()
    assert run_cli("study", "score", "study", "--json") == 0
    return {(row["group"], row["name"]): row for row in map(json.loads, capsys.readouterr().out.splitlines())}


def answer_questions(study, group):
    """Add a participant who answers every question. Return the progress that each question reported."""
    participant_id, progress = study.add_participant(group), []
    while question := study.get_next_question(participant_id):
        progress.append((question.answered_count, question.total_count))
        study.record_answer(participant_id, question.number, True)
    return progress


def count_votes(study):
    return {result.group: result.votes for result in score_study(study)}


def test_each_pair_gets_four_blind_votes_that_survive_a_restart(run_cli, open_client, capsys):
    build_arguments = "study", "ab", "a", "b", "--pairs", "all.txt", "--dataset", "real", "-o", "study"
    assert run_cli(*build_arguments) == 0
    with open_client() as client:
        researcher = run_participant(client, "researchers", lambda choices: choices[0][0] == "a")
    assert run_cli(*build_arguments) == 1
    with open_client() as client:
        public = [
            run_participant(client, "public", lambda choices: (choices[0][0] == "a") == (choices[0][1] < 15))
            for _ in range(5)
        ]
    assert [len(screens) for screens in (researcher, *public)] == [60, 60, 60, 60, 60, 0]
    assert 10 < Counter(left_source for (left_source, _), _ in researcher)["a"] < 50
    assert [index for (_, index), _ in researcher] != [index for (_, index), _ in public[0]]
    estimates = {group: row["estimate"] for (group, _), row in read_scores(run_cli, capsys).items()}
    assert [estimates[group]["value"] for group in ("researchers", "public", None)] == pytest.approx([1, 0.25, 0.4])
    assert estimates["public"]["interval"] == pytest.approx([0.137, 0.363], abs=0.001)


def test_each_group_has_its_own_four_votes(small_study):
    for group in ("public", "researchers"):
        progress = [answer_questions(small_study, group) for _ in range(5)]
        assert progress == [[(0, 3), (1, 3), (2, 3)]] * 4 + [[]]
    assert count_votes(small_study) == {None: 24, "public": 12, "researchers": 12}


def test_timed_out_question_is_reassigned_and_its_late_vote_still_counts(small_study, monkeypatch):
    participant_ids = [small_study.add_participant("public") for _ in range(13)]
    questions = [small_study.get_next_question(participant_id) for participant_id in participant_ids]
    assert [question is not None for question in questions] == [True] * 12 + [False]
    monkeypatch.setattr(study_module, "QUESTION_TIMEOUT_SECONDS", -1)
    assert len(answer_questions(small_study, "public")) == 3
    small_study.record_answer(participant_ids[0], questions[0].number, True)
    assert count_votes(small_study)[None] == 4
    assert small_study.get_next_question(participant_ids[1]).choices == questions[1].choices


def test_stored_lapsed_question_is_neither_counted_nor_answerable(small_study):
    participant_id = small_study.add_participant("public")
    with small_study.open_transaction() as database:
        database.execute("INSERT INTO questions VALUES (?, 1, 1, 0, 0, 'lapsed')", [participant_id])
    question = small_study.get_next_question(participant_id)
    assert (question.number, question.answered_count, question.total_count) == (2, 0, 3)
    with pytest.raises(KeyError):
        small_study.record_answer(participant_id, 1, True)
    assert count_votes(small_study) == {}


def test_group_names_are_normalized_and_unrecorded_votes_are_errors(small_study, open_client):
    with open_client() as client:
        for group in ("R&D", "Caf\u00e9 (Paris)", " Cafe\u0301  (Paris)", "研究者"):
            run_participant(client, group, lambda choices: True)
        for group in ("", "x" * 41, "\x1b[2J"):
            response = client.post("participants", json={"group": group})
            assert (response.status_code, "1 to 40 printable characters" in response.text) == (422, True)
        assert client.post("participants/unknown/votes/1", json={"first": True}).status_code == 404
    assert count_votes(small_study) == {None: 12, "R&D": 3, "Café (Paris)": 6, "研究者": 3}


def test_realism_study_primes_then_asks_25_of_each_class_with_no_repeated_product(run_cli, open_client, capsys):
    build_arguments = "study", "real", "a", "--dataset", "real", "--real", "real", "-o", "study", "--pairs"
    assert run_cli(*build_arguments, "few.txt") == 1
    assert "needs 27 real and 27 synthesised" in capsys.readouterr().err
    assert run_cli(*build_arguments, "all.txt") == 0
    with open_client() as client:
        screens = run_participant(client, "researchers", lambda choices: choices[0][0] == "real")
        run_participant(client, "public", lambda choices: True)
    assert [[source for source, _ in choices] for choices in screens[:2]] == [["real", "a"]] * 2
    assert Counter(source for ((source, _),) in screens[2:]) == {"real": 25, "a": 25}
    assert len({index for choices in screens for _, index in choices}) == 54
    values = {key: row["estimate"]["value"] for key, row in read_scores(run_cli, capsys).items()}
    assert [values[group, "accuracy"] for group in ("researchers", "public", None)] == [1, 0.5, 0.75]
    assert values["public", "synthesised_called_real"] == 1
