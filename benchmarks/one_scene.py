"""MODEL INPUT: prints as JSON what it takes from the file to the written result, with a warm model.

It uses only the public API, so that it runs any release. Its figures come from Linux's /proc.
"""

import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import process_megabytes

import speckdet


def counters() -> dict[str, float]:
    return {
        "seconds": time.perf_counter(),
        "processor": time.process_time(),
        "first thread": time.thread_time(),
        "bytes": int(re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())[0]),
    }


if __name__ == "__main__":
    model, source = sys.argv[1:]
    detector = speckdet.Detector.load(model, device="cpu")
    detector.network([np.full((1024, 1024, detector.info.scaling.channels), 114, np.uint8)], 0.5)
    predict = speckdet.predict
    with tempfile.TemporaryDirectory() as output:
        before = counters()
        counts = predict(detector, source, output).images[0]["counts"]
        figures = {name: value - before[name] for name, value in counters().items()}
    print(json.dumps(figures | {"count": sum(counts.values()), "MB": process_megabytes()}))
