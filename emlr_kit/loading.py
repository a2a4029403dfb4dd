"""Opening a saved model of either kind."""

from typing import TYPE_CHECKING

from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.storage import read_archive
from emlr_kit.storage.files import PathLike

if TYPE_CHECKING:
    from emlr_kit.stream.regressor import OnlineEMLR


def load(path: PathLike) -> "EMLRRegressor | OnlineEMLR":
    """Open a file written by `save`. No code in the file is run.

    Raises `ModelFileError`, a `ValueError`, if the file is truncated, foreign or too new.
    """
    with read_archive(path) as saved:
        if saved.choice("kind", ("batch", "stream")) == "batch":
            return EMLRRegressor.from_document(saved)
        from emlr_kit.stream.regressor import OnlineEMLR  # River is slow to import

        return OnlineEMLR.from_document(saved)
