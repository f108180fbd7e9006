"""The model file: one NetCDF-4 file of numeric arrays in groups, with JSON for the rest."""

import io
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..data.errors import InputError
from ..data.memory import release_memory
from ..data.writing import PathLike, atomic
from ..models.scorer import Arrays

FORMAT, VERSION = "housemates", 2
SIGNATURE = b"\x89HDF\r\n\x1a\n"
CHUNK_BYTES = 1 << 20


def write_file(
    path: PathLike,
    header: dict[str, Any],
    groups: dict[str, Arrays],
    mode: int = 0o777,
    dimensions: Mapping[str, Mapping[str, tuple[str, ...]]] | None = None,
) -> None:
    """Write the file with at most the permissions `mode`, or leave whatever was at `path` as it was.

    `dimensions` names those of any arrays, by group.
    """
    import h5netcdf

    release_memory()
    # HDF5 does not survive a full disk, so it writes to memory and Python writes to the disk.
    image = io.BytesIO()
    # The layout of HDF5 1.10 is far smaller for small arrays, and has checksums on all of its own records.
    # Each array is written whole, so a cache of its chunks would only hold memory.
    with h5netcdf.File(image, "w", libver=("v110", "v110"), rdcc_nbytes=0) as file:
        file.attrs["format"], file.attrs["format_version"] = np.bytes_(FORMAT), VERSION
        for name, value in header.items():
            file.attrs[name] = np.bytes_(json.dumps(value, default=lambda each: each.tolist()))
        for group_name, arrays in groups.items():
            group = file.create_group(group_name)
            for name, values in arrays.items():
                _write_array(
                    group, name, np.asarray(values), (dimensions or {}).get(group_name, {}).get(name)
                )
    with atomic(path, mode) as temporary:
        temporary.write_bytes(image.getbuffer())


def _write_array(group: Any, name: str, values: np.ndarray, axes: tuple[str, ...] | None) -> None:
    if values.dtype.kind not in "biuf":
        raise TypeError(f"A model file holds only numbers, but {name} holds {values.dtype}.")
    stored = {"bool": np.uint8, "float16": np.float32}.get(
        values.dtype.name, values.dtype
    )  # NetCDF has neither
    # The others share dimensions of one size, since each takes as long to write as an array.
    axes = axes or tuple(f"axis{axis}_of_{size}" for axis, size in enumerate(values.shape))
    for axis, size in zip(axes, values.shape, strict=True):
        if axis not in group.dimensions:
            group.dimensions[axis] = size
    layout: dict[str, Any] = {}
    if values.ndim and values.size:
        layout = {"chunks": _chunks(values), "fletcher32": True}
        if _compresses(values):
            layout |= {"compression": "gzip", "compression_opts": 1, "shuffle": values.dtype.kind != "f"}
    variable = group.create_variable(name, axes, data=values.astype(stored, copy=False), **layout)
    if stored != values.dtype:
        variable.attrs["dtype"] = np.bytes_(values.dtype.name)


def _chunks(values: np.ndarray) -> tuple[int, ...]:
    capacity, chunks = CHUNK_BYTES // values.itemsize, []
    for size in reversed(values.shape):
        pieces = -(-size // max(capacity, 1))
        chunks.append(-(-size // pieces))
        capacity //= size
    return tuple(reversed(chunks))


def _compresses(values: np.ndarray) -> bool:
    """Learned weights are noise to gzip, which would only slow every load."""
    piece = values.flat[values.size // 2 : values.size // 2 + 16384].tobytes()
    return len(zlib.compress(piece, 1)) < 0.5 * len(piece)


def read_file(path: PathLike, header_names: list[str]) -> tuple[int, dict[str, Any], dict[str, Arrays]]:
    """The format's version, and what `write_file` was given. Anything else is refused by name."""
    try:
        with Path(path).open("rb") as raw:
            opening = raw.read(len(SIGNATURE))
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {str(error.strerror).lower()}.") from None
    foreign = InputError(f"{path} is not a housemates model file. Make one with `housemates fit`.")
    if not opening:
        raise InputError(f"The model file {path} is empty. Copy it again, or fit again.")
    if not SIGNATURE.startswith(opening):
        raise foreign
    try:
        with h5py.File(path, "r", locking=False) as file:
            attributes: dict[str, Any] = dict(file.attrs)
            if np.asarray(attributes.get("format", ""), bytes).tolist() != FORMAT.encode():
                raise foreign
            if (version := int(np.ravel(attributes["format_version"])[0])) > VERSION:
                raise InputError(
                    f"{path} was written by a newer housemates, in format version {version}. This one reads "
                    f"up to version {VERSION}, so upgrade it."
                )
            header = {name: json.loads(attributes[name]) for name in header_names if name in attributes}
            return version, header, {str(name): _read_group(file[name], path) for name in file}
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        cut = "truncated" in str(error) or Path(path).stat().st_size < 512
        raise damaged(path, "truncated" if cut else "damaged") from error


def damaged(path: PathLike, how: str = "damaged") -> InputError:
    return InputError(f"The model file {path} is {how}. Copy it again, or fit again.")


def _read_group(group: Any, path: PathLike) -> Arrays:
    arrays, axes = {}, 0
    for name in group:
        variable = group[name]
        if variable.is_scale:  # a dimension, which lists the axes that have it
            axes += variable.attrs.get_id("REFERENCE_LIST").shape[0]
        else:
            kind = variable.attrs["dtype"].decode() if "dtype" in variable.attrs else variable.dtype
            arrays[name] = variable[...].astype(kind, copy=False)
    if axes > sum(each.ndim for each in arrays.values()):
        raise damaged(path, f"damaged: an array of {group.name!r} is missing")
    return arrays
