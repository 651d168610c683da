"""A dataset is one export that comes as several files, its *parts*. Where it replaces a table, it is one delivery.

It goes by the path that its parts share, with a `*` for what differs: `sales/region=*/part-*.parquet`. In the stage it
is a zip file of its parts, as they came.
"""

import re
import shutil
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from headwater.ingest.formats.signatures import DATASET_MARK
from headwater.ingest.values.headers import column_for
from headwater.project.declarations.bronze_tables import SourceTable

SUCCESS = "_SUCCESS"
_MARKER = re.compile(
    r"(^|/)(_SUCCESS(\.\w+)?|_(common_)?metadata|_(started|committed)_\w+|[^/]*_\$folder\$)$|(^|/)_temporary/"
)
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d([-_./]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])(?:[T_ -]?[\d:-]{2,8}\d)?")
_UNITS_OF_TIME = re.compile(r"(?i)(^|_)(year|month|week|day|date|dt|ds|hour|time|ts)$")

# In each pattern, the groups are what differs between the parts of one export.
_NAMES_WITH_AN_ID = (
    r"^part-(\d+)-tid-\d+-[0-9a-f-]{36}([-\d_.c]*\d)",  # Databricks
    r"^part-(?:[mr]-)?(\d+)-[0-9a-f]{4}[0-9a-f-]*?((?:_\d+)?[-.]c\d{3})?(?=\.|$)",  # Spark
    r"^run-.*\d{10}.*-part-(?:block-)?([-\dr]*\d)",  # Glue
    r"^[0-9a-f]{32}-(\d+)(?=\.|$)",  # pandas and Arrow
    r"^\d{8}_\d{6}_\d{5}_[a-z0-9]{5}_([^.]+)",  # Athena and Trino
)
_COUNTED = r"(?<!\d)(\d{1,6})[-_ ]?of[-_ ]?(?P<count>\d{1,6})(?!\d)"
_NUMBERED_NAMES = (
    _COUNTED,  # Beam, and people
    r"(?<!\d)(0{6}\d{6})(?!\d)",  # BigQuery
    r"(\d{4}_part_\d\d)",  # Redshift
    r"^data_(\d+_\d+_\d+)(?=\.|$)",  # Snowflake
    r"^(\d{6}_\d+(?:_copy_\d+)?)(?=\.|$)",  # Hive
    r"(?i)(?<![a-z])(?:part|chunk|shard)[-_. ]?(?:[mr]-)?(\d{1,5})(?!\d)",
)


def is_marker(path: str) -> bool:
    """Returns whether it is one of the files that Spark, Hadoop and Arrow write beside their data.

    >>> [is_marker(each) for each in ("stock/_SUCCESS", "stock/_temporary/0/part-0.csv", "stock/_new.csv")]
    [True, True, False]
    """
    return bool(_MARKER.search(path))


def dataset_of(table: SourceTable, path: str, marked_folders: Collection[str]) -> str | None:
    """Returns the dataset of which the file is a part, if its name or a `_SUCCESS` in one of those folders shows it."""
    *folders, name = path.split("/")
    root = len(folders)
    while root and "=" in folders[root - 1][1:] and "/".join(folders[:root]) not in marked_folders:
        root -= 1
    is_marked = "/".join(folders[:root]) in marked_folders
    with_id = _starred(name, _NAMES_WITH_AN_ID)
    shared_name = with_id or _starred(name, _NUMBERED_NAMES)
    if not shared_name and is_marked:
        shared_name = "*".join(["", *dates_in(name), _extension(name)])
    partitions = [
        f"{each.partition('=')[0]}=*" if with_id or is_marked or splits_one_export(table, each) else each
        for each in folders[root:]
    ]
    if not shared_name and partitions == folders[root:]:
        return None
    shared_name = shared_name or _starred(name, [r"^data_(\d+)(?=\.)"]) or name  # DuckDB's names are too plain alone
    return "/".join([*folders[:root], *partitions, shared_name])


def has_id(part: str) -> bool:
    """Returns whether the file's name has the id of its export, so that no other export's file can be taken for it."""
    return bool(_starred(PurePosixPath(part).name, _NAMES_WITH_AN_ID))


def dates_in(path: str) -> list[str]:
    """
    >>> dates_in("stock/2026/03/02/stock_20260302T0600.csv")
    ['2026/03/02', '20260302T0600']
    """
    return [found[0] for found in _DATE.finditer(path)]


def number_of_parts(path: str) -> int:
    """Returns how many parts the name says that there are, as in `orders-00001-of-00003.csv`, or else 0."""
    found = re.search(_COUNTED, PurePosixPath(path).name)
    return int(found["count"]) if found else 0


def root_of(path: str) -> str:
    """Returns the folders that all parts of a dataset share.

    >>> root_of("sales/2026/region=*/part-*.parquet")
    'sales/2026/'
    """
    return path[: path[: path.find("*")].rfind("/") + 1]


def pack(parts: Iterable[tuple[str, Path]], target: Path) -> None:
    """The same parts under the same names always give the same bytes."""
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DATASET_MARK), b"")
        for name, file in parts:
            with file.open("rb") as content, archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                shutil.copyfileobj(content, member, 2**20)


def _starred(name: str, patterns: Iterable[str]) -> str | None:
    if not (found := next(filter(None, (re.search(each, name) for each in patterns)), None)):
        return None
    varying = [group for group in range(1, found.re.groups + 1) if group not in found.re.groupindex.values()]
    for start, end in sorted((found.span(group) for group in varying if found[group]), reverse=True):
        name = f"{name[:start]}*{name[end:]}"
    return name


def _extension(name: str) -> str:
    found = re.search(r"(?i)\.[a-z]+(\.gz|\.zip)?$", name)
    return found[0] if found else ""


def splits_one_export(table: SourceTable, folder: str) -> bool:
    """A folder like `region=north` splits one export.

    One for each day, or for each run, may each hold a whole export.
    """
    name, _, value = folder.partition("=")
    column = column_for(table, name)
    is_a_time = bool(dates_in(value) or _UNITS_OF_TIME.search(name))
    return column is not None and not is_a_time and table.columns[column].type not in ("date", "timestamp")
