#!/usr/bin/env python
"""Train or score a config, with Detectron2's flags."""

from speckdet.cli.train_net import main

if __name__ == "__main__":
    raise SystemExit(main())
