"""A .gz or .zip file is read as the one file that it holds."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from headwater.errors import DataError, first_few
from headwater.files import is_finished_file
from headwater.ingest.files.datasets import is_marker
from headwater.ingest.formats.signatures import binary_format
from headwater.temporary import temporary_folder

_NOTES = ("readme", "license", "licence", "copyright", "terms")
_DOCUMENTS = (".pdf", ".md", ".htm", ".html", ".doc", ".docx")
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError)

Limit = Callable[[str], int]
"""In megabytes, for a file of that name."""


@contextmanager
def unpacked(name: str, file: Path, limit: Limit) -> Iterator[tuple[str, Path]]:
    """Returns the name and the content to read. A file that is no archive is its own."""
    unpack = {".gz": _gunzip, ".zip": _unzip}.get(PurePosixPath(name).suffix.lower())
    kind = binary_format(file)
    if kind == "gzip":
        unpack = _gunzip
    if unpack is None or kind in ("parquet", "orc", "avro"):  # such a name only says how its pages are packed
        yield name, file
        return
    with temporary_folder() as folder:
        target = folder / "content"
        try:
            inner = unpack(name, file, target, limit)
        except _DAMAGE as error:
            raise DataError(f"it cannot be unpacked: {error}.") from None
        yield inner, target


def _gunzip(name: str, file: Path, target: Path, limit: Limit) -> str:
    inner = re.sub(r"(?i)\.gz(ip)?$", "", name)
    with gzip.open(file) as content:
        _copy(content, target, limit(inner))  # type: ignore[arg-type]
    return inner


def _unzip(name: str, file: Path, target: Path, limit: Limit) -> str:
    with zipfile.ZipFile(file) as archive:
        member = _data_file(archive)
        if member.flag_bits & 1:
            raise DataError("it needs a password. Unpack it.")
        _require_within(member.file_size, limit(member.filename))
        with archive.open(member) as content:
            _copy(content, target, limit(member.filename))
    return member.filename


def _data_file(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [each for each in archive.infolist() if not each.is_dir() and is_finished_file(each.filename)]
    files = [each for each in files if not is_marker(each.filename)]
    data = [each for each in files if not _is_about_the_data(each.filename)] or files
    if len(data) != 1:
        listed = first_few([repr(each.filename) for each in data], 5) or "no file"
        raise DataError(f"it holds {listed}. An archive may hold one table's file: unpack it.")
    return data[0]


def _is_about_the_data(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return (path.stem in _NOTES and path.suffix in ("", ".txt")) or path.suffix in _DOCUMENTS


def _copy(content: IO[bytes], target: Path, megabytes: int) -> None:
    with target.open("wb") as copy:
        while block := content.read(2**20):
            copy.write(block)
            _require_within(copy.tell(), megabytes)


def _require_within(size: int, megabytes: int) -> None:
    if size > megabytes * 2**20:
        raise DataError(f"it unpacks to over {megabytes:,} MB. Split it, or raise its source's max_file_megabytes.")
