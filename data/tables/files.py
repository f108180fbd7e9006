"""A file's bytes, on disk or unpacked, and the limit on the length of its lines."""

import errno
import io
import lzma
import mmap
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from ..errors import InputError

MIB = 1 << 20
LONGEST_LINE, LONGEST_JSON_LINE = 8 * MIB, 256 * MIB  # JSON is often saved as one line
BLOCK, BLOCKS_IN_MEMORY = MIB // 4, 16
_NO_LINES = re.compile(rb"PAR1|ARROW1|PK\x03\x04|\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*[\[{]|\{\s*")')
DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException)


Opener = partial[Any]  # of a context manager that gives a stream


@dataclass(frozen=True)
class File:
    name: str  # for messages
    content: Path | pa.Buffer | Opener  # the last unpacks it anew each time

    def for_arrow(self) -> Any:
        if isinstance(self.content, partial):
            with self.open() as stream:
                return unpacked(stream, self.name).for_arrow()
        return self.content if isinstance(self.content, Path) else pa.BufferReader(self.content)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if isinstance(self.content, Path):
            return self.content.open("rb")
        if isinstance(self.content, partial):
            return self.content()
        return io.BufferedReader(pa.BufferReader(self.content))

    @contextmanager
    def open_text(self, encoding: str) -> Iterator[IO[str]]:
        with self.open() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            yield text

    def opening(self) -> bytes:
        with self.open() as stream:
            return stream.read(512)


def blocks(stream: IO[Any], name: str) -> Iterator[bytes]:
    """A stream's bytes, up to the first line that is too long."""
    limit, unended = None, 0
    while block := stream.read(BLOCK):
        block = block.encode() if isinstance(block, str) else block
        limit = limit or (
            float("inf")
            if _NO_LINES.match(block)
            else LONGEST_JSON_LINE
            if _JSON.match(block)
            else LONGEST_LINE
        )
        end = max(block.rfind(b"\n"), block.rfind(b"\r"))
        unended = unended + len(block) if end < 0 else len(block) - end - 1
        if unended > limit:
            raise InputError(f"{name} has a line of over {limit // MIB} MiB, which is the most that is read.")
        yield block


def unpacked(stream: Any, name: str) -> File:
    """A copy, because a table is read more than once. It has no path, so no kill can leave it on disk."""
    rest = blocks(stream, name)
    first = list(islice(rest, BLOCKS_IN_MEMORY))
    if len(first) < BLOCKS_IN_MEMORY:  # each mapping holds a descriptor, and a zip may have many members
        return File(name, pa.py_buffer(b"".join(first)))
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chain(first, rest))
        copy.flush()
        return File(name, pa.py_buffer(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)))


def inner_file(opener: Opener, name: str, streamed: bool) -> File:
    """The file in a compressed one or an archive. Text that is `streamed` needs no copy."""
    if streamed and not _NO_LINES.match((file := File(name, opener)).opening()):
        return file
    with opener() as stream:
        return unpacked(stream, name)


@contextmanager
def naming_damage(name: str) -> Iterator[None]:
    """Turn what the libraries raise for a bad file into one message."""
    try:
        yield
    except MemoryError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{name} is not in the text encoding that it seemed to be. Give its --encoding."
        ) from error
    except DAMAGE as error:
        outside = getattr(error, "errno", None) in (errno.EACCES, errno.ENOSPC, errno.ENOENT)
        cause = "cannot be read" if outside else "is damaged or cut short"
        raise InputError(f"{name} {cause}: {str(error).partition(chr(10))[0]}") from error
