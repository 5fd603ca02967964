"""Convert any exception into an error that one row of a job can report."""

from pathlib import Path

from dressform.errors import DressformError, format_path, is_out_of_memory


def convert_exception(error: Exception, *paths: Path) -> DressformError:
    """`paths` are the row's files. The result has no traceback, which would keep their pixels in memory."""
    if isinstance(error, DressformError):
        return type(error)(*error.args)
    if is_out_of_memory(error):
        cause = "out of memory"
    elif isinstance(error, UnicodeEncodeError):
        cause = f"the locale's encoding, {error.encoding}, cannot represent the file name; set PYTHONUTF8=1"
    else:
        cause = f"unexpected {type(error).__name__}: {' '.join(str(error).split())}"
    return DressformError(f"{', '.join(map(format_path, paths))}: {cause}")
