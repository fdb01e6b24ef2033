"""Numbers in the sentences that users read."""


def counted(count: int, noun: str) -> str:
    """As in "1 image", "1,200 images" and "2 classes"."""
    ending = "" if count == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"
