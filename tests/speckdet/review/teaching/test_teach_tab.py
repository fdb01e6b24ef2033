"""The Teach tab in Chromium, with the real command and its trainer."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from speckdet import Review
from support import as_user, discs, squares
from support.review_page import Tab, serving

PIXELS, TRUTH = discs.field(side=288, count=100)


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(viewport={"width": 1280, "height": 680})


@pytest.mark.trains
def test_from_an_empty_folder_to_a_signed_count_though_the_trainer_dies(context, tmp_path):
    scene = as_user.geotiff(tmp_path / "scene.tif", PIXELS)
    faults = []
    review = Review(tmp_path / "review", scene, overrides=discs.QUICK)
    with review, serving(review) as server:
        tab = Tab(context, server.address, faults)
        tab.shows("#lobby", "What are you looking for?")
        tab.page.get_by_label("Classes").fill("<disc>")
        tab.page.get_by_label("A point").check()
        with tab.page.expect_navigation():
            tab.page.get_by_role("button", name="Continue").click()
        tab.shows("#advice", "fills the ring")
        tab.wait_for_map()
        tab.press("+", "+")
        tab.click((144, 144))
        window = review.window(tab.window)
        assert 50 < window.bounds[2] - window.bounds[0] < 100
        for place in TRUTH.centres:
            if (place >= window.bounds[:2]).all() and (place < window.bounds[2:]).all():
                tab.click(place)
        tab.page.reload()  # The window comes back, with its marks.
        tab.page.wait_for_selector("#editor")
        tab.press("Enter", "t")
        tab.shows("#lobby", "Learning from your examples")
        tab.shows("#advice", "Correct what it proposes")
        assert len(review.window(tab.window).proposals)

        first = review.coach.process
        os.kill(first.pid, signal.SIGKILL)
        tab.shows("#trainer-error", "The trainer stopped")
        tab.press("Enter", "Enter")
        tab.shows("#round", "round 2")
        tab.shows("#right", "%")
        assert not tab.page.is_visible("#trainer-error")

        tab.press("c")
        tab.shows("#pause", "Finish teaching first")
        tab.press("f")
        tab.shows("#early", "Give it at least 15 windows")
        # The second half of a double click, whatever it lands on, neither answers nor takes Enter.
        for target in ("#early p", "#finish-early", "#teach-on"):
            tab.page.hover(target)
            tab.page.mouse.down(click_count=2)
            tab.page.mouse.up(click_count=2)
            assert tab.page.is_visible("#early")
            assert tab.page.evaluate("document.activeElement.id") == "teach-on"
        tab.press("Enter")
        tab.shows("#advice", "Correct what it proposes")
        assert review.coach.activity.goal == "teach"
        tab.press("f")
        tab.page.get_by_role("button", name="Finish anyway").click()
        tab.page.get_by_role("button", name="Stop, and teach more").click()
        tab.shows("#advice", "Correct what it proposes")
        assert not review.teaching().finished and not tab.page.is_visible("#trainer-error")
        tab.press("f")
        tab.page.get_by_role("button", name="Finish anyway").click()
        tab.shows("#lobby", "Training")
        second = review.coach.process
        tab.shows("#lobby", "The model is ready")
        tab.press("Enter", "Enter")
        while tab.page.is_visible("#editor"):
            tab.press("Enter")
        tab.shows("#interval", "Exact")
        tab.press("e")
        tab.page.get_by_role("button", name="Write the files").click()
        tab.shows("#written", "map.html")
        tab.page.close()
    assert faults == []
    assert first.has_ended and second.has_ended
    counts = Review(review.folder).estimate()["counts"]
    assert counts == {"<disc>": pytest.approx(len(TRUTH), rel=0.15)}


def test_the_tab_says_why_it_can_not_teach(context, tmp_path, monkeypatch):
    monkeypatch.setattr("speckdet.review.session.has_training_install", lambda: False)
    scene = as_user.geotiff(tmp_path / "scene.tif", PIXELS)
    with serving(Review(tmp_path / "review", scene, model=squares.model())) as server:
        tab = Tab(context, server.address, [])
        tab.press("t")
        tab.shows("#lobby", "needs the training install")
        tab.page.close()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_trainer_does_not_outlive_a_server_that_is_killed():
    program = (
        "import sys; from speckdet.review.teaching.trainer_process import TrainerProcess;"
        "trainer = TrainerProcess('unused', [], [], 'cpu'); print(trainer.pid, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as server:
        command_line = Path(f"/proc/{json.loads(server.stdout.readline())}/cmdline")
        assert command_line.read_bytes()
        server.kill()
    for _ in range(600):  # A process that has ended has no command line, even before it is reaped.
        if not (command_line.exists() and command_line.read_bytes()):
            return
        time.sleep(0.1)
    pytest.fail("the trainer is still there")
