"""Opening a saved model of either kind."""

from typing import TYPE_CHECKING

from emlr_kit.batch.regressor import EMLRRegressor
from emlr_kit.core.files import PathLike
from emlr_kit.core.storage import read_archive

if TYPE_CHECKING:
    from emlr_kit.stream.regressor import OnlineEMLR


def load(path: PathLike) -> "EMLRRegressor | OnlineEMLR":
    """Open a file written by `save`. No code in the file is run.

    Raises `ModelFileError`, a `ValueError`, if the file is truncated, foreign or too new.
    """
    with read_archive(path) as (header, arrays):
        if header["kind"] == "batch":
            return EMLRRegressor._unpack(header["batch"], arrays)
        from emlr_kit.stream.regressor import OnlineEMLR  # River is slow to import

        return OnlineEMLR._unpack(header, arrays)
