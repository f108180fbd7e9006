"""Which files of a folder or an archive may hold the table."""

import re
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from ..errors import InputError
from .names import listed
from .table import Layout

WORKBOOK = re.compile(r"\.(xls[xmb]?|ods)$", re.IGNORECASE)
# Writers keep their own and unfinished files under `.` and `_`. `_id=7` is a partition, though.
_HIDDEN = re.compile(r"(^|/)([.~]|_[^/=]*(/|$))")
_NO_TABLE = re.compile(
    r"(^|/)(readme|read me|licen[cs]e|manifest|metadata|thumbs\.db|desktop\.ini)[^/]*$"
    r"|\.(pdf|html?|md|docx?|png|jpe?g|gif|svg|mp[34]|crc|md5|sha\d+|nc|toml|ya?ml|py|ipynb|tmp|inprogress)$",
    re.IGNORECASE,
)
_VERSIONED = {
    "Delta": r"(^|/)_delta_log/",
    "Iceberg": r"metadata/.*\.metadata\.json$",
    "Hudi": r"(^|/)\.hoodie/",
}


def folder_members(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def visible_members(name: str, members: list[str]) -> list[str]:
    """The members that may be tables, in the order of their names."""
    for kind, pattern in _VERSIONED.items():
        if any(re.search(pattern, member) for member in members):
            raise InputError(
                f"{name} is a {kind} table, whose folder also holds removed rows. Export its current "
                "version as Parquet, or load it with its own library and pass the frame."
            )
    tables = [each for each in members if not _HIDDEN.search(each) and not _NO_TABLE.search(each)]
    return sorted(tables, key=lambda member: re.sub(r"\d+", lambda digits: digits[0].zfill(20), member))


def chosen_members(name: str, members: list[str], wish: str | None, layout: Layout) -> list[str]:
    """Those that the user asks for, or else a known export's, or else the Parquet files, or else all."""
    tables = visible_members(name, members)
    if not tables:
        others = f", only {listed(members, 5)}" if members else ""
        raise InputError(f"{name} is a folder or an archive with no table in it{others}.")
    if wish is not None:
        if found := [each for each in tables if wish in (each, PurePosixPath(each).name)] or named(
            tables, wish
        ):
            return found
        if not all(map(WORKBOOK.search, tables)):
            raise InputError(f"{name} has no file {wish!r} for --sheet. It holds {listed(tables)}.")
    for patterns in layout.members:
        if named(tables, patterns[0]):
            return [member for pattern in patterns for member in named(tables, pattern)]
    suffixes = (".parquet", ".parq", ".pq")
    if any(member.endswith(suffixes) for member in tables):
        return [each for each in tables if not each.endswith((".json", ".txt", ".log", ".xml"))]
    return tables


def named(members: list[str], pattern: str) -> list[str]:
    """The members whose path or own name fits a shell's pattern."""
    return [each for each in members if fnmatchcase(each, pattern) or fnmatchcase(each, f"*/{pattern}")]
