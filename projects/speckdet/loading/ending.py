"""The last steps of a run, which see objects at their own size and in their own direction."""


class PlainEnding:
    """Flips cost the tiniest objects much AP. So the last crops are not flipped or resampled, and
    get no `Variety`. They are still recoloured and pieced together, which moves no pixel within
    its box.

    Args:
        share: The most of the run that it takes.
        views: The most crops that it takes for each training object.
        least_objects: With fewer there is no such ending, since they would be learned by heart.
    """

    def __init__(self, share: float, views: float, least_objects: int):
        if not 0 <= share <= 1 or views < 0:
            raise ValueError("share must be from 0 to 1, and views at least 0")
        self.share = share
        self.views = views
        self.least_objects = least_objects

    def length(self, crops: int, objects: int) -> int:
        """In crops, for a run of so many."""
        if objects < self.least_objects:
            return 0
        return round(min(self.share * crops, self.views * objects))
