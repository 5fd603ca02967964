"""The study's page, in Chromium."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from browsers import DESKTOP_VIEWPORT, PHONE_VIEWPORT, launch_chromium, open_page
from PIL import Image
from playwright.sync_api import expect
from web_pages import RestartableServer, get_button

from dressform.evaluation.studies import study as study_module
from dressform.evaluation.studies.results import score_study
from dressform.evaluation.studies.study import Study
from dressform.web.study import create_study_app

BUILD_ARGUMENTS = {
    "pairwise": ("ab", "a", "b", "--pairs", "few.txt"),
    "realism": ("real", "a", "--pairs", "all.txt", "--real", "real"),
}


@pytest.fixture(scope="module")
def page():
    """One tab for all the tests. Each study is served on its own port, so they share no browser storage."""
    with launch_chromium() as browser, open_page(browser) as page:
        yield page


@pytest.fixture
def open_study(page, run_cli, study_images):
    """Builds a study of a kind, and yields a page that shows it, and its server."""

    @contextmanager
    def open_study(kind, query=""):
        assert run_cli("study", *BUILD_ARGUMENTS[kind], "--dataset", "real", "-o", "study") == 0
        with RestartableServer(lambda: create_study_app(Study(Path("study")), None)) as server:
            page.goto(server.url + query)
            yield page, server

    return open_study


def count_votes():
    results = score_study(Study(Path("study")))
    return {result.group: result.votes for result in results if result.name in ("accuracy", "prefers_a")}


def wait_for_progress(page, text):
    expect(page.locator("#progress")).to_have_text(text)
    expect(page.locator("#answers button").first).to_be_enabled()


def test_participant_is_primed_votes_and_continues_after_a_reload(open_study):
    with open_study("realism", "?group=R&D&utm_source=mail") as (page, _):
        for name in ("Next", "Next", "Real", "Synthesised"):
            get_button(page, name).click()
        wait_for_progress(page, "Question 3 of 50")
        page.reload()
        wait_for_progress(page, "Question 3 of 50")
    assert count_votes() == {None: 2, "R&D": 2}


def test_double_click_and_held_key_do_not_vote_on_the_next_pair(open_study):
    with open_study("pairwise", "?group=R%26D") as (page, _):
        get_button(page, "Left").click()
        wait_for_progress(page, "Question 2 of 3")
        page.mouse.down(click_count=2)  # the second click of a slow double click
        page.mouse.up(click_count=2)
        # This presses a button at the moment that the next pair appears, as a double tap can.
        page.evaluate("""() => {
          const pressButton = () => setTimeout(() => document.querySelector("#answers button").click());
          new MutationObserver(pressButton).observe(document.querySelector("#choices"), {childList: true});
        }""")
        page.keyboard.down("Enter")
        wait_for_progress(page, "Question 3 of 3")
        page.keyboard.down("Enter")  # a repeat, because the key is still down
        page.keyboard.up("Enter")
        page.reload()
        wait_for_progress(page, "Question 3 of 3")
    assert count_votes() == {None: 2, "R&D": 2}


def test_late_and_failed_votes_are_not_lost(open_study, monkeypatch):
    with open_study("pairwise") as (page, server):
        wait_for_progress(page, "Question 1 of 3")
        monkeypatch.setattr(study_module, "QUESTION_TIMEOUT_SECONDS", -1)
        study = Study(Path("study"))
        study.get_next_question(study.add_participant("public"))
        with server.simulate_outage():
            get_button(page, "Left").click()
            expect(page.get_by_role("alert")).to_contain_text("Your answer was not saved")
        page.route("**/v1/pictures/*", lambda route: route.abort())
        get_button(page, "Left").click()
        expect(page.get_by_role("alert")).to_contain_text("Your answers so far are saved")
        page.unroute("**/v1/pictures/*")
        get_button(page, "Try again").click()
        for progress in ("Question 2 of 3", "Question 3 of 3"):
            wait_for_progress(page, progress)
            get_button(page, "Right").click()
        expect(page.get_by_role("heading")).to_have_text("That is all. Thank you.")
        expect(page.locator(".error:visible, button:visible")).to_have_count(0)
    assert count_votes() == {None: 3, "public": 3}


def test_whole_question_fits_the_window_and_an_invalid_group_is_explained(open_study):
    for path in Path().glob("**/[012].png"):
        Image.open(path).resize((384, 512)).save(path)
    with open_study("pairwise") as (page, server):
        wait_for_progress(page, "Question 1 of 3")
        for viewport in (DESKTOP_VIEWPORT, PHONE_VIEWPORT):
            page.set_viewport_size(viewport)
            elements = page.locator("h2, #progress, figure, #answers button").all()
            assert len(elements) == 8
            for element in elements:
                expect(element).to_be_in_viewport(ratio=0.99)
            assert page.locator("#choices img").first.bounding_box()["width"] > 150
        page.goto(f"{server.url}?group={'x' * 41}")
        expect(page.get_by_role("alert")).to_contain_text("must have 1 to 40 printable characters")
