import logging

from speckdet.imagery.notes import log_by_kind


def test_each_kind_is_one_line_with_three_examples(caplog):
    caplog.set_level(logging.INFO)
    notes = [(f"{n}.tif", f"its pixels of {n / 10} m are resampled") for n in range(1, 1001)]
    log_by_kind([*notes, *((f"{name}.png", "it keeps its size") for name in "abcd")])
    assert caplog.messages == [
        "1.tif: its pixels of 0.1 m are resampled. Likewise 2.tif (0.2), 3.tif (0.3) and 997 more.",
        "a.png, b.png, c.png and 1 more: it keeps its size.",
    ]
