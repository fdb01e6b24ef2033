import json
import os
import signal
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

from speckdet import Review
from speckdet.review.server.listening import listen
from support import as_user


def ask(address, path, message=None):
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc)
    body = message and json.dumps(message)
    connection.request("POST" if body else "GET", f"{parts.path}api/{path}", body)
    return json.load(connection.getresponse())


def skip_a_window(address):
    while not ask(address, "state")["ready"]:
        time.sleep(0.05)
    window = ask(address, "next", {"visit": 0})["window"]
    ask(address, f"windows/{window['id']}/skip", {"revision": window["revision"]})


def test_it_runs_without_torch_and_neither_a_kill_nor_ctrl_c_loses_a_window(tmp_path):
    scene = as_user.geotiff(tmp_path / "scene.tif", as_user.apron(as_user.grid()))
    as_user.text(tmp_path / "blocked/torch.py", "raise ModuleNotFoundError(name='torch')")
    paths = os.pathsep.join([str(tmp_path / "blocked"), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": paths}
    flags = ["--output", tmp_path / "review", "--no-browser"]

    first = as_user.start("review", scene, "--model", "airplanes", *flags, env=environment)
    try:
        skip_a_window(first.stdout.readline().split()[-1])
    finally:
        first.kill()
    as_user.finish(first)

    second = as_user.start("review", *flags, "--json", env=environment)
    try:
        skip_a_window(json.loads(second.stdout.readline())["address"])
    finally:
        second.send_signal(signal.SIGINT)
    ended = as_user.finish(second)
    assert ended.returncode == 0 and "To go on: speckdet review --output" in ended.stderr
    assert Review(tmp_path / "review").estimate()["skipped"] == 2


def test_a_port_in_use_is_refused_before_anything_is_written(cli, tmp_path):
    with listen(0) as taken:
        port = taken.getsockname()[1]
        done = cli("review", "a.tif", "--output", tmp_path / "review", "--port", port, status=1)
    assert f"Port {port} is in use" in done.err and not (tmp_path / "review").exists()
