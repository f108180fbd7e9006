"""Named data sets, against a made-up archive behind a file address."""

import hashlib
import zipfile
from dataclasses import replace

import pytest
from housemates.data import datasets
from housemates.data.errors import InputError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(datasets.FOLDER_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def published(tmp_path, monkeypatch):
    path = tmp_path / "published.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("ml-100k/u.data", "1\t2\t3\t880000000\n1\t3\t3\t880000060\n")
        archive.writestr("ml-100k/u.item", "2|Two\n")
    local = {"address": path.as_uri(), "md5": hashlib.md5(path.read_bytes()).hexdigest()}
    monkeypatch.setitem(datasets.DATA_SETS, "ml-100k", replace(datasets.DATA_SETS["ml-100k"], **local))
    return path


def test_a_download_is_cached_and_checked_again(folder, published):
    assert len(datasets.load_data_set("ml-100k")) == 2
    published.unlink()
    assert len(datasets.load_data_set("ml-100k")) == 2
    (folder / "ml-100k.zip").write_bytes(b"other")
    with pytest.raises(InputError, match="damaged"):
        datasets.locate("ml-100k")


def test_a_bad_download_is_not_kept(folder, published):
    published.write_bytes(b"other")
    with pytest.raises(InputError, match="wrong checksum"):
        datasets.locate("ml-100k")
    published.unlink()
    with pytest.raises(InputError, match=r"Could not download.*save it as"):
        datasets.locate("ml-100k")
    assert not list(folder.iterdir())


def test_a_data_set_that_must_be_fetched_by_hand(folder):
    with pytest.raises(InputError, match=r"kaggle.*ta_feng_all_months_merged.csv"):
        datasets.locate("tafeng")
    folder.mkdir()
    path = folder / "ta_feng_all_months_merged.csv"
    path.write_text("TRANSACTION_DT,CUSTOMER_ID,PRODUCT_ID\n11/13/2000,001,002\n")
    assert list(datasets.load_data_set("tafeng").accounts.ids) == ["001"]
    assert datasets.locate(path) == path
    with pytest.raises(InputError, match=r"neither a file.*ml-100k"):
        datasets.locate("ml-100")
