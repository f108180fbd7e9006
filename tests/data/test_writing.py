"""Tables for spreadsheets and for programs, and failures that damage nothing."""

import errno
import signal
import subprocess
import sys

import pandas as pd
import pytest
from housemates.data.errors import InputError
from housemates.data.writing import atomic, check_output, write_table

NAMES = ["=1+1", "@home", "-x", "'=y", "'tis", "-5", "a;=b"]


def test_formulas_stay_text_in_csv(capsys):
    write_table(pd.DataFrame({"item": NAMES, "score": -0.5}))
    cells = ["'=1+1", "'@home", "'-x", "''=y", "'tis", "-5", '"a;=b"']
    assert capsys.readouterr().out.splitlines() == ["item,score", *(f"{cell},-0.5" for cell in cells)]


def test_other_formats_hold_exact_values_and_take_parts(tmp_path):
    frame = pd.DataFrame({"item": NAMES, "account": 2**53 + 1, "known": True, "score": 1.25e-20})
    for ending, read in {
        ".parquet": pd.read_parquet,
        ".jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
    }.items():
        write_table(iter([frame[:3], frame[3:]]), tmp_path / f"out{ending}")
        assert read(tmp_path / f"out{ending}").to_dict("list") == frame.to_dict("list")


def test_an_empty_table_keeps_its_header(tmp_path):
    write_table(pd.DataFrame({"item": ["x"], "rank": [1]})[:0], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "item,rank\n"


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), InputError)],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(failure, seen, save):
    path = save("old")
    with pytest.raises(seen), atomic(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def test_a_kill_leaves_the_old_file(save):
    path = save("old")
    code = (
        "import os, sys; from housemates.data.writing import atomic\n"
        "with atomic(sys.argv[1]) as path: path.write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    assert path.read_text() == "old"


def test_replacing_keeps_links_and_permissions(save):
    path = save("old")
    path.chmod(0o600)
    (link := path.with_name("link.csv")).symlink_to(path)
    write_table(pd.DataFrame({"a": [1]}), link)
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "a\n1\n", 0o600)


def test_outputs_are_checked_before_any_work(save, tmp_path):
    path = save("events")
    (link := tmp_path / "link.csv").symlink_to(path)
    for output, message in [
        (link, "also an input"),
        (tmp_path, "is a folder"),
        (tmp_path / "no" / "out.csv", "does not exist"),
        (tmp_path / "out.xyz", r"\.parquet"),
    ]:
        with pytest.raises(InputError, match=message):
            check_output(output, [None, "-", path], table=True)


def test_a_column_may_be_blank_throughout_the_first_part(tmp_path):
    write_table((pd.DataFrame({"account": [name]}) for name in (None, "a")), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").account.fillna("").tolist() == ["", "a"]
