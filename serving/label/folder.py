"""The folder that a job writes: a record of the job, and a Parquet file for each table and part."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...data.errors import InputError
from ...data.writing import PathLike, atomic, check_output

RECORD, SUCCESS = "_job.json", "_SUCCESS"
PARTIAL = ".*.partial*"  # what a kill leaves of a file that was being written
DIFFERENCES = {"model": "another model", "options": "other options", "events": "other events"}


class Folder:
    """Its files give other users no more than `mode` does."""

    def __init__(self, path: PathLike, tables: Sequence[str], mode: int, inputs: Iterable[object]) -> None:
        self.path, self.tables, self.mode = Path(path), tables, mode
        if path == "-" or (self.path.exists() and not self.path.is_dir()):
            raise InputError(f"{path} is not a folder. `label` writes several files, so name a folder.")
        for each in inputs:
            if isinstance(each, str | os.PathLike) and self.path.resolve().is_relative_to(
                Path(each).resolve()
            ):
                raise InputError(
                    f"{path} is in the input {each}, and would be read as events. Choose another."
                )
        check_output(self.path / RECORD if self.path.exists() else self.path)

    def require_free(self, job: Mapping[str, Any]) -> None:
        """Refuse a folder that holds anything but the work of this `job`, as far as that is known yet."""
        if not (record := self.path / RECORD).exists():
            if set(self.path.glob("*")) - set(self.path.glob(PARTIAL)):
                raise InputError(f"{self.path} holds files that `label` did not write. Name a new folder.")
            return
        try:
            earlier = dict(json.loads(record.read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{record} is damaged. Delete the folder, or name a new one.") from None
        for name in job:
            if earlier.get(name) != job[name]:
                raise InputError(
                    f"{self.path} holds the parts of a job with {DIFFERENCES[name]}. "
                    "Name a new folder, or delete that one."
                )

    def start(self, job: Mapping[str, Any]) -> None:
        self.require_free(job)
        (self.path / SUCCESS).unlink(missing_ok=True)
        readable = self.mode & 0o066
        for folder in (self.path, *(self.path / name for name in self.tables)):
            folder.mkdir(0o700 | readable | (readable & 0o044) >> 2, exist_ok=True)
            for stale in folder.glob(PARTIAL):
                stale.unlink()
            if folder == self.path:
                self._write(self.path / RECORD, json.dumps(job, indent=2).encode())

    def has(self, part: int) -> bool:
        return all(self._file(name, part).exists() for name in self.tables)

    def write(self, part: int, files: Mapping[str, bytes]) -> None:
        for name, content in files.items():
            self._write(self._file(name, part), content)

    def finish(self) -> None:
        self._write(self.path / SUCCESS, b"")

    def _file(self, table: str, part: int) -> Path:
        return self.path / table / f"part-{part:05}.parquet"

    def _write(self, path: Path, content: bytes) -> None:
        with atomic(path, self.mode) as temporary:
            temporary.write_bytes(content)
