"""The numbers that the page has of each row."""

from emlr_kit.core.arrays import Floats


class Cells(list[Floats]):
    """Columns of shape (n,): the features, and then whatever else an edit of a row needs."""

    def add(self, values: Floats) -> int:
        """Returns the new column's position."""
        self.append(values)
        return len(self) - 1
