"""Where the header is, and baskets in every shape."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from housemates.data.errors import InputError
from housemates.data.reading import read_events

BASKETS = [["egg", "oil", "rice"], ["oil"], ["rice", "egg"], ["book", "egg", "salt", "oil"], ["salt"]]
NUMBERED = [[1, 2, 3], [2], [3, 1], [4, 1, 5, 2], [5]]
ONE_HOT = pd.DataFrame([dict.fromkeys(basket, 1) for basket in BASKETS])


def lines(spell, header=None):
    return "\n".join(
        [header] * bool(header) + [spell(number, basket) for number, basket in enumerate(BASKETS, 1)]
    )


def padded(baskets):
    return pd.DataFrame([dict(enumerate(basket)) for basket in baskets])


def baskets_in(log):
    return sorted(log.to_frame().groupby("visit")["item"].agg(lambda items: sorted(map(str, items))))


SHAPES = {
    "numbered columns": lines(
        lambda _, b: ",".join([str(len(b)), *b]), "Item(s),Item 1,Item 2,Item 3,Item 4"
    ),
    "with an account": lines(
        lambda n, b: ",".join([f"c{n}", *b]), "customer,product1,product2,product3,product4"
    ),
    "from pandas": padded(BASKETS).to_csv(index=False),
    "from pandas with its index": padded(BASKETS).to_csv(na_rep="nan"),
    "padded": padded(BASKETS).to_csv(index=False, header=False, na_rep="nan"),
    "after a count": lines(lambda _, b: ",".join([str(len(b)), *b])),
    "spaces": lines(lambda _, b: " ".join(b) + " "),
    "printed lists": lines(lambda _, b: str(b)),
    "a list in a cell": lines(lambda n, b: f'{n},"{b}"', "order,product"),
    "an array in a cell": lines(lambda n, b: f"{n},{np.array(b)}", "order,product"),
    "a set in a cell": lines(lambda n, b: f'{n},"{{{",".join(b)}}}"', "order,product"),
    "joined in a cell": lines(lambda n, b: f'{n},"{", ".join(b)}"', "order,product"),
    "a column of lists": lines(lambda n, b: f"{n},{'|'.join(b)}", "id,items"),
    "json": str(BASKETS).replace("'", '"'),
    "ones": ONE_HOT.to_csv(index=False),
    "true and false": ONE_HOT.notna().to_csv(index_label="id"),
    "a frame of counts": ONE_HOT.fillna(0) * 2,
    "a padded frame": padded(BASKETS),
    "a frame of lists": pd.DataFrame({"items": BASKETS}),
    "polars lists": pl.DataFrame({"order": range(5), "item": BASKETS}),
    "lists": BASKETS,
    "sets": list(map(set, BASKETS)),
    "a series": pd.Series(BASKETS),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_baskets_in_any_shape(shape, read):
    assert baskets_in(read(SHAPES[shape])) == sorted(map(sorted, BASKETS))


@pytest.mark.parametrize(
    "source",
    [
        NUMBERED,
        padded(NUMBERED),
        padded(NUMBERED).to_csv(index=False),
        "\n".join(" ".join(map(str, basket)) for basket in NUMBERED),
        "\n".join(",".join(map(str, basket)) for basket in NUMBERED),
    ],
)
def test_baskets_of_numbers(source, read):
    assert baskets_in(read(source)) == sorted(sorted(map(str, basket)) for basket in NUMBERED)


def test_spaces_part_the_items_of_a_file_that_is_said_to_hold_baskets(read):
    assert baskets_in(read("1 2\n2 3\n", format="baskets")) == [["1", "2"], ["2", "3"]]


@pytest.mark.parametrize(
    "items",
    [["Cap, red", "Cap, blue", "Bag, red"], ["[REC]", "[REC] 2", "(Un)well"], ["{a1-b2}", "{c3-d4}", "{e}"]],
)
def test_one_item_may_look_like_a_list(items):
    assert sorted(read_events({"order": [1, 2, 3], "item": items}).items.ids) == sorted(items)


def test_python_rows_are_events_if_their_columns_are_named(read):
    events = [("a", "x", "2024-01-01"), ("b", "y", "2024-01-02")]
    with pytest.raises(InputError, match="--columns"):
        read(events)
    records = [dict(zip(("account", "item", "time"), row, strict=True)) for row in events]
    assert read(events, columns=list(records[0])).to_frame().equals(read(records).to_frame())


@pytest.mark.parametrize(
    "content",
    [
        "2023-06-01,7,Roll\n2023-06-01,8,Basket\n2023-06-02,9,Roll\n",
        "ann,Movie,2023-06-01 08:00\nbob,Series,2023-06-01 09:00\n",
        "ann,Roll\nbob,Bun\ncy,Movie\ndee,Roll\n",
        "1,Roll,Guest\n2,Movie,Customer\n3,Bun,Guest\n",
        "u,i,r,x\n0,0,1,3\n1,2,0,4\n2,1,5,4\n3,3,2,2\n",
        "1,5,7\n2,6,8\n3,5,9\n",
    ],
)
def test_a_row_of_data_is_never_the_header(content, read):
    with pytest.raises(InputError, match="--columns"):
        read(content)


def test_a_word_in_the_data_does_not_move_a_header_with_unknown_names(read):
    content = "wer,was,art\nann,x,Serie\nbob,y,Serie\nMember,Basket,Movie\n"
    assert len(read(content, account_column="wer", item_column="was")) == 3
