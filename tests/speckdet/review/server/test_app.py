"""What the server answers, and what it refuses."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest

from speckdet import Review
from support import as_user, squares
from support.review_page import serving

FIELD = squares.field(144, 30)


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    scene = as_user.geotiff(folder / "scene.tif", FIELD.pixels)
    return Review(folder / "review", [scene], model=squares.model(), seed=0)


@pytest.fixture(scope="module")
def running(review):
    with serving(review) as server:
        yield server


@pytest.fixture
def ask(running):
    """Sends a path as it is written, after the page's own unless it starts with a slash."""
    address = urlsplit(running.address)

    def send(path, body=None, **headers):
        connection = HTTPConnection(address.netloc)
        path = path if path.startswith("/") else address.path + path
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    return send


def test_it_listens_on_this_machine_alone_under_a_strict_policy(running, ask):
    assert urlsplit(running.address).hostname == running.listener.getsockname()[0] == "127.0.0.1"
    for path, status in [("", 200), ("api/state", 200), ("missing", 404), ("/", 403)]:
        response = ask(path)
        rules = [rule.split() for rule in response.getheader("Content-Security-Policy").split(";")]
        assert response.status == status and ["default-src", "'none'"] in rules
        assert {word for _, *words in rules for word in words} == {"'none'", "'self'", "'script'"}


def test_a_request_without_the_token_is_refused(running, ask):
    token = urlsplit(running.address).path.strip("/")
    for start in ["", "/", f"/{token[:-1]}", f"/{token}x", "/%C3%A9", f"/x/{token}"]:
        for path in ["/", "/main.js", "/api/review", "/api/scenes/0/tiles/0/0/0"]:
            assert ask(start + path).status == 403
    assert ask(f"/{token}").getheader("Location") == f"/{token}/"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.invalid"},
        {"Host": "127.0.0.1.elsewhere.invalid"},
        {"Host": "localhost:80@elsewhere.invalid"},
        {"Host": "elsewhere.invalid", "Origin": "http://elsewhere.invalid"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_host_or_origin_is_refused(headers, ask, review):
    assert ask("api/review", **headers).status == 403
    assert ask("api/thresholds", '{"thresholds": {"red": 0.9}}', **headers).status == 403
    assert review.thresholds == [0.5, 0.5]


def test_a_tunnel_may_change_the_port(ask):
    assert ask("api/state", Host="localhost:9000", Origin="http://localhost:9000").status == 200


def test_the_browsers_address_works_once(running, ask):
    path = urlsplit(running.one_time_address).path
    assert ask(path).getheader("Location") == urlsplit(running.address).path
    assert ask(path).status == 403


def test_nothing_but_the_page_and_the_scenes_is_served(ask, review):
    files = ["../review.py", "..%2Freview.py", "%2e%2e/server/app.py", "scene.tif", "sample.npz"]
    files += [f"api/scenes/{name}/tiles/0/0/0" for name in ("-1", "..", review.scenes[0].source)]
    assert {ask(path).status for path in files} == {404}
    scenes = ["1/tiles/0/0/0", "1/objects", "1/outlines", "1/window?x=1&y=1", "0/window?x=nan&y=1"]
    tiles = ["0/tiles/0/1/0", "0/tiles/0/0/1", f"0/tiles/{10**30}/0/0", f"0/tiles/0/{10**30}/0"]
    assert {ask(f"api/scenes/{path}").status for path in scenes + tiles} == {400}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("windows/0/submit", "{"),
        ("windows/0/submit", '{"revision": 0, "geometry": [[1, 2]], "names": ["red"]}'),
        ("windows/0/submit", '{"revision": 0, "geometry": [[1, 2, 3, 4]], "names": ["green"]}'),
        ("windows/999/skip", '{"revision": 0}'),
        ("deliverables", '{"formats": ["../x"]}'),
        ("estimate?visit=3&precision=0.1", None),
        ("estimate?visit=0&precision=0", None),
    ],
)
def test_a_malformed_request_gets_a_message(path, body, ask, review):
    response = ask(f"api/{path}", body)
    assert response.status == 400 and json.loads(response.body)["error"]
    assert review.window(0).state == "open"


def test_the_maps_objects_are_those_that_count(ask, review):
    for x in (60, 100):
        squares.correct(review, review.window_at(0, x, 60), FIELD.truth)
    rows = np.frombuffer(ask("api/scenes/0/objects").body, "<f4").reshape(-1, 6)
    windows = [review.window(number) for number in range(9)]
    parts = [w.proposals if w.labels is None else w.labels for w in windows]
    boxes = np.vstack([part.boxes for part in parts]).tolist()
    assert sorted(rows[rows[:, 4] >= 0.5, :4].tolist()) == sorted(boxes)
    assert json.loads(ask("api/counts").body) == [len(boxes)]
