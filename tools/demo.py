#!/usr/bin/env python
"""Draw detections, labels, training batches, anchors or features, with Detectron2's flags."""

from dcedet import GLFFM, GSCEM
from dcedet.matching.comparison import positive_anchors
from dcn_yolo.context import Context
from speckdet.cli.pictures import main

if __name__ == "__main__":
    raise SystemExit(main(positive_anchors, blocks=(GSCEM, GLFFM, Context)))
