"""Reading by URL: asking again after a bad reply, and keeping a URL's secret out of the log."""

import json
import logging
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from speckdet.errors import SpeckDetError
from speckdet.files import MAX_TEXT_BYTES
from speckdet.imagery.io.urls import public_name

T = TypeVar("T")
#: In seconds, before each further try.
_PAUSES = (0.2, 1.0)
#: In seconds. A read that fails after so long has met a stalled server, and GDAL has asked again.
_PATIENCE = 60
#: The statuses with which a server says that asking again is of no use.
_FINAL = re.compile(r"HTTP (response code:|Error) 4(?!08|29)\d\d")


def with_retries(read: Callable[[], T]) -> T:
    began = time.monotonic()
    for pause in _PAUSES:
        try:
            return read()
        except SpeckDetError as error:
            if _FINAL.search(str(error)) or time.monotonic() - began > _PATIENCE:
                raise
        time.sleep(pause)
    return read()


def fetch_json(url: str) -> Any:
    from http.client import HTTPException  # These take a while to import.
    from urllib.request import urlopen

    if urlsplit(url).username:  # urllib would take it, and the password, for part of the host.
        raise SpeckDetError(
            f"{public_name(url)}: a STAC item can't be read with a user name and password in its "
            "URL. Download it, and pass the file."
        )

    def fetch() -> Any:
        try:
            with urlopen(url, timeout=60) as reply:
                return json.loads(reply.read(MAX_TEXT_BYTES))
        except (OSError, HTTPException, ValueError) as error:
            raise SpeckDetError(
                f"{public_name(url)} could not be read as a STAC item "
                f"({without_secrets(str(error), url)}). Check the address."
            ) from None

    return with_retries(fetch)


def without_secrets(text: str, url: str = "") -> str:
    """Without the queries and passwords of the URLs in it. The query of `url` may hold spaces."""
    if query := urlsplit(url).query:
        text = text.replace(f"?{query}", "")
    return re.sub(r"\?\S*[^\s,.:'`]|(?<=://)[^/\s]*@", "", text)


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg = without_secrets(record.getMessage())
    record.args = ()
    return True


# GDAL's warnings name the whole URL, and rasterio logs them here.
for _module in ("_env", "_err", "_base", "_io"):
    logging.getLogger(f"rasterio.{_module}").addFilter(_hide_secrets)
