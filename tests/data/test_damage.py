"""Whatever a file holds, the reader gives a log or one message, and leaves nothing behind."""

import bz2
import gzip
import io
import json
import lzma
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from housemates.data.errors import InputError
from housemates.data.reading import read_events
from housemates.data.summary import describe
from housemates.data.tables.files import LONGEST_LINE

FRAME = pd.DataFrame(
    {
        "order": [1, 1, 2, 3],
        "customer": ["a", None, "0", "b"],
        "email": ["a@x.test", None, "g@x.test", "b@x.test"],
        "sku": ["p", None, "q", "p"],
        "product": ["Pen", "Ink", "Crème", "Pen"],
        "time": ["2023-06-01 08:00", None, "2023-06-02T08:00Z", "25/06/2023"],
        "qty": [1, 2, 1, -1],
        "duration": ["0:10:00", "5", None, "1:02"],
        "status": ["paid", None, "paid", "refunded"],
    }
)
TEXT = FRAME.to_csv(index=False).encode()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("1.csv", "2.csv"):
            archive.writestr(zipfile.ZipInfo(name), TEXT, zipfile.ZIP_DEFLATED)


SOUND = {
    "csv": TEXT,
    "utf-16": TEXT.decode().encode("utf-16"),
    "gzip": gzip.compress(TEXT, mtime=0),
    "bzip2 at level 1": bz2.compress(TEXT, 1),
    "xz": lzma.compress(TEXT),
    "zip": written(zipped),
    "json": json.dumps({"data": json.loads(FRAME.to_json(orient="records"))}).encode(),
    "json lines": FRAME.to_json(orient="records", lines=True).encode(),
    "parquet": FRAME.to_parquet(),
    "arrow": written(FRAME.to_feather),
    "workbook": written(lambda buffer: FRAME.to_excel(buffer, index=False)),
    "baskets": b"Baskets\n\n1,a,b,c\n2,a\n3,b,c\n4,c,a,d,b\n",
    "wide": b"user,Item 1,Qty 1,Item 2,Qty 2\na,x,1,y,2\nb,x,1,,\n",
    "counts": b"a,b,c\n1,0,2\n0,1,\n,,1\n",
    "lists": b"order,items\n1,\"['a', 'b\\\\n']\"\n2,[]\n",
    "netflix": b"Profile Name,Start Time,Duration,Title\nA,2023-06-01 08:00,0:30:00,M: x (Episode 1)\n",
    "instacart": b"order_id,user_id,order_number,days_since_prior_order,product_id\n1,1,1,,5\n2,1,2,30,5\n",
}
PIECES = [b",", b"\n", b'"', b"\0", b"\xff", b"[", b"{", b"-", b"e999", b"9" * 25, b"null", b" ", b"\r", b":"]


def damaged(content, rng):
    for _ in range(rng.integers(1, 4)):
        at, length = rng.integers(len(content) + 1), rng.integers(1, 12)
        before, after = content[:at], content[at:]
        content = [
            before,
            before + after[length:],
            before + after[:length] + after,
            before + PIECES[rng.integers(len(PIECES))] + after,
            before + bytes(byte ^ 1 << int(rng.integers(8)) for byte in after[:1]) + after[1:],
        ][rng.choice(5, p=[0.05, 0.15, 0.1, 0.2, 0.5])]
    return content


@pytest.mark.parametrize("kind", SOUND)
def test_a_damaged_file_is_read_or_refused(kind, save):
    assert len(read_events(save(SOUND[kind])))
    for seed in range(25):
        try:
            log = read_events(save(damaged(SOUND[kind], np.random.default_rng(seed))))
        except InputError as error:
            assert "events.csv" in str(error) and "\n" not in str(error)
        else:
            assert describe(log) and len(log.to_frame()) == len(log) > 0


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 1)])
def test_a_line_past_the_limit_is_refused_before_its_end(pack, save):
    content = pack(b"account,item\n" + b"x" * 2 * LONGEST_LINE)[:-100]  # its end would be damage
    with pytest.raises(InputError, match="a line of over 8 MiB"):
        read_events(save(content))


def test_json_may_be_one_longer_line(save):
    assert (
        len(read_events(save(json.dumps([{"user": 1, "item": 2, "note": "x" * (LONGEST_LINE + 2**20)}]))))
        == 1
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SOUND["zip"].replace(b"\x14\0\0\0\x08\0", b"\x14\0\0\0\x09\0"), "Deflate64.*Unpack it first"),
        (b"[" * 100_000, "not valid JSON"),
        (b"<!DOCTYPE html><body>Watched", "web page"),
        (b'```json\n[{"user": 1, "item": 2}]\n```', "line 1 is not valid JSON"),
        (b"order,item\n1,\"['a', 'b']\"\n2,\"['a', 'c\"\n", "line 3: .* not a whole list"),
    ],
    ids=["deflate64", "deep", "html", "fenced", "cut list"],
)
def test_what_cannot_be_read_is_named(content, message, save):
    with pytest.raises(InputError, match=message):
        read_events(save(content))


def test_a_kill_leaves_no_unpacked_log(save, tmp_path):
    path = save(gzip.compress(b"account,item\n" + b"a,x\n" * 2_000_000, 1))
    (scratch := tmp_path / "scratch").mkdir()
    code = (
        "import os, sys; from housemates.data import choosing, reading\n"
        "choosing.Columns = lambda *given: os.kill(os.getpid(), 15)\n"
        "reading.read_events(sys.argv[1])"
    )
    ended = subprocess.run([sys.executable, "-c", code, path], env=os.environ | {"TMPDIR": str(scratch)})
    assert (ended.returncode, list(scratch.iterdir())) == (-signal.SIGTERM, [])
