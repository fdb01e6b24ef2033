"""Files that the user names by URL."""

import base64
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit, urlunsplit

#: GDAL reads by ranges. These make it retry, and give up on a stalled server.
HTTP_SETTINGS = {
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 0.5,
    "GDAL_HTTP_CONNECTTIMEOUT": 30,
    "GDAL_HTTP_LOW_SPEED_TIME": 20,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
    # Or GDAL would answer from memory, in a process that has read the URL before it changed.
    "CPL_VSIL_CURL_NON_CACHED": "/vsi",
}


def is_url(name: object) -> bool:
    return isinstance(name, str) and bool(re.match(r"(https?|s3|gs|az)://", name, re.I))


def public_name(url: str) -> str:
    """Without the password and the query, which is where a signed URL keeps its secret."""
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


def file_name(url: str) -> Path:
    return Path(
        re.sub(r'[\\:*?"<>|\0]', "_", unquote(urlsplit(url).path).rpartition("/")[2]) or "scene"
    )


def version_on_server(url: str) -> list[str] | None:
    """The ETag of the file behind a URL, or else its size and date. None if there is no saying."""
    from http.client import HTTPException  # These take a while to import.
    from urllib.request import Request, urlopen

    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    try:
        # A signed URL is good for GET alone, so this asks for one byte and not for HEAD.
        request = Request(parts._replace(netloc=host).geturl(), headers={"Range": "bytes=0-0"})
        if login:  # Left in the URL, urllib would look it up as a part of the host's name.
            token = base64.b64encode(unquote(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        with urlopen(request, timeout=60) as reply:
            headers = reply.headers
    except (OSError, HTTPException, ValueError):
        return None
    if headers["ETag"]:
        return [headers["ETag"]]
    size = headers["Content-Range"] or headers["Content-Length"]
    return [size, headers["Last-Modified"]] if size and headers["Last-Modified"] else None
