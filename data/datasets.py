"""Public data sets by name. None ships with the package."""

import hashlib
import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from .errors import InputError
from .events import EventLog
from .options import ReadOptions
from .reading import read_events
from .writing import PathLike, atomic

FOLDER_VARIABLE = "HOUSEMATES_DATA"
GROUPLENS = "https://files.grouplens.org/datasets/movielens"


@dataclass(frozen=True)
class DataSet:
    files: tuple[str, ...]  # the names that a copy may have; a download gets the first
    address: str
    credit: str
    md5: str | None = None  # of the first file; a data set without one is not downloaded


def _movielens(name: str, md5: str, ratings: str) -> DataSet:
    files = (f"{name}.zip", f"{name}/{ratings}", f"{name}.inter")
    return DataSet(files, f"{GROUPLENS}/{name}.zip", "MovieLens, GroupLens (Harper and Konstan 2015)", md5)


DATA_SETS = {
    "ml-100k": _movielens("ml-100k", "0e33842e24a9c977be4e0107933c0723", "u.data"),
    "ml-1m": _movielens("ml-1m", "c4d9eecfca2ab87c1945afe126590906", "ratings.dat"),
    "ml-latest-small": _movielens("ml-latest-small", "31a303aabbc519bd33d025e44d6c2570", "ratings.csv"),
    "ml-20m": _movielens("ml-20m", "cd245b17a1ae2cc31bb14903e1204af3", "ratings.csv"),
    "ml-25m": _movielens("ml-25m", "6b51fb2759a8657d3bfcbfc42b592ada", "ratings.csv"),
    "ml-32m": _movielens("ml-32m", "d472be332d4daa821edc399621853b57", "ratings.csv"),
    "tafeng": DataSet(
        ("ta_feng_all_months_merged.csv", "ta_feng_all_months_merged.csv.zip", "ta_feng.csv.zip"),
        "https://www.kaggle.com/datasets/chiranjivdas09/ta-feng-grocery-dataset",
        "The Ta Feng grocery data set",
    ),
    "online-retail": DataSet(
        ("Online Retail.xlsx", "online+retail.zip", "online_retail.parquet"),
        "https://archive.ics.uci.edu/dataset/352/online+retail",
        "Online Retail, UCI Machine Learning Repository (Daqing Chen, CC BY 4.0)",
    ),
}


def data_folder() -> Path:
    """Where data sets are looked for and downloaded to."""
    return Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_data_path("housemates"))


def load_data_set(name_or_path: PathLike, options: ReadOptions | None = None) -> EventLog:
    """The events of a named data set, or of any log by its path."""
    return read_events(locate(name_or_path), options)


def locate(name_or_path: PathLike) -> Path:
    """A data set's file, downloaded first if need be. A name wins over a path, so write `./tafeng`."""
    if name_or_path not in DATA_SETS:
        if not (path := Path(name_or_path).expanduser()).exists():
            raise InputError(
                f"{name_or_path} is neither a file nor a known data set ({', '.join(DATA_SETS)})."
            )
        return path
    data_set, folder = DATA_SETS[str(name_or_path)], data_folder()
    first, *others = (folder / name for name in data_set.files)
    way_out = f"Get it from {data_set.address} and save it as {first} ({FOLDER_VARIABLE} sets the folder)."
    if first.exists():
        _verify(first, data_set, f"{first} is damaged or is another release. {way_out}")
        return first
    if found := next((path for path in others if path.exists()), None):
        return found
    if data_set.md5 is None:
        raise InputError(f"{name_or_path} cannot be downloaded for you. {way_out}")
    _download(data_set, first, way_out)
    return first


def _download(data_set: DataSet, path: Path, way_out: str) -> None:
    from http.client import HTTPException
    from urllib.request import urlopen

    logging.getLogger("housemates").info(
        "Downloading %s. Credit: %s. Its terms of use are in the archive.", data_set.address, data_set.credit
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as temporary:
            with urlopen(data_set.address, timeout=30) as response, temporary.open("wb") as file:
                shutil.copyfileobj(response, file)
            _verify(temporary, data_set, f"The download of {path.name} has the wrong checksum. {way_out}")
    except (OSError, HTTPException) as error:
        raise InputError(f"Could not download {path.name}: {error}. {way_out}") from error


def _verify(path: Path, data_set: DataSet, message: str) -> None:
    if data_set.md5 is not None:
        with path.open("rb") as file:
            if (
                hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
                != data_set.md5
            ):
                raise InputError(message)
