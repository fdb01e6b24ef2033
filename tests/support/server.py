"""A web server on the loopback address, in a process of its own, since GDAL may hold the GIL."""

import re
import subprocess
import sys
import zlib
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar


class Handler(BaseHTTPRequestHandler):
    """Serves ranges of files. Under /busy/ every other request fails, and under /cut/ a reply from
    the second half of a file stops short. Under /once-busy/, /once-cut/ and /once-silent/, the
    first GET goes wrong in that way. Under /tagged/ a file has an ETag, and under /dated/ a date.
    """

    requests = 0
    spoilt: ClassVar[set[str]] = set()

    def do_HEAD(self):
        self.do_GET(body=False)

    def do_GET(self, body=True):
        folder, (*mode, name) = Path(sys.argv[1]), self.path.partition("?")[0].split("/")
        with (folder / ".requests").open("a") as log:
            log.write(f"{self.path} {self.headers.get('Range')}\n")
        Handler.requests += 1
        if body and mode[-1] not in self.spoilt:
            self.spoilt.add(mode[-1])
        else:
            mode = [word for word in mode if not word.startswith("once-")]
        if "once-silent" in mode:
            return None
        if "once-busy" in mode or ("busy" in mode and Handler.requests % 2):
            return self.send_error(503)
        if not (folder / name).is_file():
            return self.send_error(404)
        content = (folder / name).read_bytes()
        wanted = re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, last = map(int, wanted.groups()) if wanted else (0, len(content))
        part = content[first : last + 1]
        self.send_response(206 if wanted else 200)
        if wanted:
            self.send_header(
                "Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}"
            )
        self.send_header("Accept-Ranges", "bytes")
        if "tagged" in mode:
            self.send_header("ETag", f'"{zlib.crc32(content)}"')
        if "dated" in mode:
            self.send_header("Last-Modified", formatdate((folder / name).stat().st_mtime))
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        if body:
            cut = "once-cut" in mode or ("cut" in mode and 2 * last > len(content))
            self.wfile.write(part[: len(part) // 2] if cut else part)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    folder.mkdir(exist_ok=True)
    (log := folder / ".requests").touch()
    with subprocess.Popen([sys.executable, __file__, folder], stdout=subprocess.PIPE) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}"
            yield SimpleNamespace(
                url=url, folder=folder, requests=lambda: log.read_text().splitlines()
            )
        finally:
            process.kill()


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 64  # Else many connections at once wait for seconds.
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    sys.stdout.write(f"{server.server_port}\n")
    sys.stdout.flush()
    server.serve_forever()
