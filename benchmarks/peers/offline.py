"""Import Ultralytics with its network use off and with every core at its disposal."""

import os
import shutil
import sys
from pathlib import Path
from types import ModuleType


def import_ultralytics() -> ModuleType:
    settings = Path(sys.prefix) / "settings"
    (settings / "Ultralytics").mkdir(parents=True, exist_ok=True)
    threads = int(os.environ.setdefault("OMP_NUM_THREADS", str(os.cpu_count())))
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(settings))

    from matplotlib import font_manager

    # Without a font at this path it downloads one.
    shutil.copy(font_manager.findfont("DejaVu Sans"), settings / "Ultralytics" / "Arial.ttf")

    import ultralytics
    import ultralytics.utils.torch_utils

    ultralytics.settings.update({"sync": False})
    ultralytics.utils.torch_utils.NUM_THREADS = threads
    return ultralytics
