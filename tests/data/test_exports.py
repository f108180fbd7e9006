"""Known exports, and what any table of orders or plays may need. All of these files are made up."""

import json

import pytest
from housemates.cli.main import main
from housemates.data.errors import InputError
from housemates.data.joining import join
from housemates.data.shows import shows_of
from housemates.data.summary import describe


def rows(log, *columns):
    return log.to_frame()[list(columns)].astype(object).map(str).values.tolist()


NETFLIX = """Profile Name,Start Time,Duration,Attributes,Title,Supplemental Video Type,Device Type,Country
Mo,2023-06-01 19:00:00,00:50:00,,Iron Orchard: Season 1: Frost (Episode 1),,TV,SE
Mo,2023-06-02 19:00:00,00:02:00,,Iron Orchard: Säsong 2: Tö (Avsnitt 1),,TV,SE
Mo,2023-06-02 20:00:00,00:01:59,,Paper Moons,,TV,SE
Li,2023-06-03 09:00:00,00:02:30,,Paper Moons (Trailer),TRAILER,Phone,SE
Li,2023-06-03 09:05:00,1:40:00,,Iron Orchard: The Film,,Phone,SE
"""


def test_netflix(read):
    log = read(NETFLIX)
    assert rows(log, "account", "item", "person", "device", "duration") == [
        ["all", "Iron Orchard", "Mo", "TV", "3000.0"],
        ["all", "Iron Orchard", "Mo", "TV", "120.0"],
        ["all", "Iron Orchard: The Film", "Li", "Phone", "6000.0"],
    ]
    assert log.source["skipped"] == {"trailer or preview": 1, "shorter than 120 seconds": 1}
    assert all(words in " ".join(describe(log)) for words in ("Netflix", "--timezone"))
    assert join(log, read(NETFLIX, like=log)).repeated == 3
    assert (len(read(NETFLIX, min_duration=0)), len(read(NETFLIX, export="none").items)) == (4, 5)


def test_a_model_that_took_episodes_for_items_goes_on_doing_so(read):
    old = read(NETFLIX, export="none")
    del old.source["plain"]  # as in a file of format 1
    assert join(old, read(NETFLIX, like=old)).repeated == 5


@pytest.mark.parametrize(
    "title",
    [
        "Mist: Staffel 3: Teil 2: Ende (Folge 4)",
        "Mist : Saison 1\xa0: Le gué (Épisode 12)",
        "Mist: 2. Sezon: Sis (3. Bölüm)",
        "Mist: シーズン1: 霧 (エピソード2)",
        "Mist：第 1 季：雾（第 3 集）",
        "Mist: 시즌 2: 안개 (5화)",
        "Mist: الموسم 1: ضباب (الحلقة 2)\u200f",
        "Mist: Limited Series: Part One: Dawn (Episode 1)",
        "Mist: Minisarja: Sumu (Jakso 1)",
        "Mist: Mist 4: Chapter Two: Dusk (Episode 2)",
        "Mist: Dawn (Episode 1)",
        "Mist:\xa0Season\xa02:\xa0Dawn",
        "Mist: Season 2: Dawn",
        "Mist: Parte 1: Episodio 3",
    ],
)
def test_an_episode_is_its_show(title):
    assert shows_of([title]) == ["Mist"]


def test_films_and_shows_that_open_alike_stay_apart():
    films = ["Saga", "Saga: Dawn", "Saga: Chapter 3: Dusk", "Saga: Chapter 4: Night", "Saga: Dawn (2019)"]
    episodes = ["Saga: Origins: Season 1: A (Episode 1)", "Saga: Heirs: Book 1: A", "Saga: Heirs: Book 1: B"]
    assert shows_of(films + episodes) == [*films, "Saga: Origins", "Saga: Heirs", "Saga: Heirs"]


def spotify(artist, track, show=None, played=90_000):
    names = {"master_metadata_album_artist_name": artist, "master_metadata_track_name": track}
    return {
        "ts": "2023-06-01T08:00:00Z",
        "platform": "ios",
        "ms_played": played,
        "episode_show_name": show,
    } | names


def watched(url, **more):
    return {
        "header": "YouTube",
        "title": "Watched it",
        "titleUrl": url,
        "time": "2023-06-01T08:00:00.5Z",
    } | more


def played(key, kind="episode"):
    fields = {"user_id": 0, "user": "Local", "title": "Pilot", "rating_key": key, "media_type": kind}
    return fields | {"date": 1685600000, "started": 1685606400, "session_key": 4, "duration": 600}


SHOPIFY = """Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at
#7,a@x.test,paid,2023-06-01 08:00:00 +0200,1,Pen,P-1,
#7,,,,1,Ink,,
#8,b@x.test,pending,2023-06-02 08:00:00 +0200,1,Pad,,2023-06-03 08:00:00 +0200
#8,b@x.test,,2023-06-02 08:00:00 +0200,1,Ink,,
#9,b@x.test,partially_refunded,2023-06-04 08:00:00 +0200,1,Pen,,
"""
CANCELLED = "cancelled or refunded order"
EXPORTS = {
    "Spotify extended": (
        [
            spotify("A", "Intro"),
            spotify("B", "Intro"),
            spotify(None, None, "Talk"),
            spotify("A", "X", played=900),
        ],
        [["all", "A - Intro"], ["all", "B - Intro"], ["all", "Talk"]],
        {"shorter than 30 seconds": 1},
    ),
    "Spotify streaming": (
        [{"endTime": "2023-06-01 08:00", "artistName": "A", "trackName": "Intro", "msPlayed": 31_000}],
        [["all", "A - Intro"]],
        {},
    ),
    "Last.fm": (
        'uts,utc_time,artist,album,track\n1685606400,"01 Jun 2023, 08:00",A,,Intro\n',
        [["all", "A - Intro"]],
        {},
    ),
    "Last.fm scrobbles": (
        "A,Song,Track,01 Jun 2023 08:00\nB,,Intro,01 Jun 2023 08:04\n",
        [["all", "A - Track"], ["all", "B - Intro"]],
        {},
    ),
    "YouTube": (
        [
            watched("/watch?v=1", subtitles=[{"name": "A channel"}]),
            watched("/watch?v=2", details=[{"name": "An advert"}]),
            watched("/results?search_query=cats"),
            watched(None),
        ],
        [["all", "/watch?v=1"]],
        {"advertisement": 1, "not a video": 2},
    ),
    "Tautulli": (
        {"response": {"result": "success", "data": {"data": [played(5), played(6), played(7, "clip")]}}},
        [["0", "5"], ["0", "6"]],
        {"trailer or preview": 1},
    ),
    "Shopify": (SHOPIFY, [["a@x.test", "P-1"], ["a@x.test", "Ink"], ["b@x.test", "P-1"]], {CANCELLED: 2}),
    "WooCommerce": (
        "order_id,order_number,order_date,status,customer_id,billing_email,"
        "Product Item 1 Name,Product Item 1 Quantity,Product Item 2 Name,Product Item 2 Quantity\n"
        "1,1,2023-06-01 08:00,completed,0,g@x.test,Pen,1,Ink,2\n"
        "2,2,2023-06-02 08:00,wc-failed,4,a@x.test,Pen,1,,\n"
        "3,3,2023-06-03 08:00,processing,0,a@x.test,Pad,1,,\n"
        "4,4,2023-06-04 08:00,completed,0,,Pad,1,,\n",
        [["g@x.test", "Pen"], ["g@x.test", "Ink"], ["4", "Pad"]],
        {"guest": 1, CANCELLED: 1},
    ),
    "WooCommerce orders": (
        "order_id,order_date,customer_id,billing_email,line_item_1,line_item_2\n"
        "1,2023-06-01,3,a@x.test,name:Pen|sku:|quantity:1,name:Ink|sku:I-1|quantity:2\n",
        [["3", "Pen"], ["3", "I-1"]],
        {},
    ),
    "WooCommerce o": (
        "Order Number,Order Status,Order Date,Email (Billing),SKU,Item #,Item Name,Quantity (- Refund)\n"
        "1,Completed,2023-06-01 08:00,a@x.test,,1,Pen,1\n1,Completed,2023-06-01 08:00,a@x.test,,2,Ink,0\n",
        [["a@x.test", "Pen"]],
        {"quantity of zero or less": 1},
    ),
    "Amazon": (
        "Website,Order ID,Order Date,Purchase Order Number,ASIN,Quantity,Order Status,Product Name\n"
        "x,1-1,2023-06-01T08:00:00Z,Not Applicable,B1,1,Closed,Pen\n"
        "x,1-2,2023-06-02T08:00:00Z,Not Applicable,B2,1,Cancelled,Ink\n",
        [["all", "B1"]],
        {CANCELLED: 1},
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_known_exports_need_no_options(name, read):
    content, events, skipped = EXPORTS[name]
    content = content if isinstance(content, str) else json.dumps(content, indent=1)
    log = read(content)
    assert log.source["export"].startswith(name)
    assert (rows(log, "account", "item"), log.source["skipped"]) == (events, skipped)
    assert str(log.to_frame().time.min()).startswith("2023-06-01")
    assert join(log, read(content, like=log)).repeated == len(log)


def test_instacart_is_joined_and_dated(read, save, tmp_path):
    save(
        "order_id,user_id,order_number,order_dow,order_hour_of_day,days_since_prior_order\n"
        "12,1,2,4,07,2.0\n11,1,1,2,08,\n13,1,3,0,20,30.0\n21,2,1,6,09,\n",
        "orders.csv",
    )
    save("order_id,product_id,reordered\n11,5,0\n12,5,1\n21,6,0\n", "order_products__prior.csv")
    save("order_id,product_id,reordered\n13,7,0\n", "order_products__train.csv")
    save("product_id,product_name\n5,Pears\n", "products.csv")
    assert rows(read(tmp_path), "account", "item", "time") == [
        ["1", "5", "2017-01-03 08:00:00"],
        ["1", "5", "2017-01-05 07:00:00"],
        ["2", "6", "2017-01-07 09:00:00"],
        ["1", "7", "2017-02-05 20:00:00"],
    ]


@pytest.mark.parametrize(
    ("content", "events"),
    [
        ("customer_id,user_id,product_id,title\n,a,,Pen\n", [["a", "Pen"]]),
        (
            "customer_id,email,sku,product\n,a@x.test,P,Pen\n3,b@x.test,,Ink\n",
            [["a@x.test", "P"], ["3", "Ink"]],
        ),
        ("user,title,episode_id\na,Pilot,1\na,Pilot,2\n", [["a", "1"], ["a", "2"]]),
        ("order,customer,item\n1,,Ink\n1,a,Pen\n2,,Pad\n", [["a", "Ink"], ["a", "Pen"]]),
        ("order,customer,item\n1,a,Pen\n,,Ink\n,,Total\n", [["a", "Pen"], ["a", "Ink"]]),
        ("order,customer,item\n1,0,Pen\n2,0,Pen\n3,0,Ink\n4,1,Pad\n", [["1", "Pad"]]),
        ("order,user,item\n1,0,Pen\n2,0,Pen\n3,1,Pad\n", [["0", "Pen"], ["0", "Pen"], ["1", "Pad"]]),
        ("order,customer,item\n1,0,Pen\n2,1,Pad\n", [["0", "Pen"], ["1", "Pad"]]),
        ("user,email,item\n0,a@x.test,Pen\n0,a@x.test,Ink\n", [["0", "Pen"], ["0", "Ink"]]),
        ("order,customer,item,status\n1,a,Pen,Canceled\n1,a,Ink,\n2,a,Pad,sent\n", [["a", "Pad"]]),
        ("order,customer,item,status\n1,a,Pen,\n1,a,Ink,refunded\n2,a,Pad,\n", [["a", "Pen"], ["a", "Pad"]]),
        ("user,item,qty,status\na,Pen,1,paid\na,Pen,-1,refunded\na,Ink,1,paid\n", [["a", "Ink"]]),
        ("date,song,artist,rating\n2023-06-01,Intro,A,5\n", [["all", "Intro"]]),
        ("user,show,status\na,Mist,Canceled\n", [["a", "Mist"]]),
    ],
)
def test_tables_of_no_known_export(content, events, read):
    assert rows(read(content), "account", "item") == events


def test_later_guests_are_known_from_earlier_ones(read):
    first = read("order,customer,item\n1,0,Pen\n2,0,Pen\n3,0,Ink\n4,1,Pad\n")
    assert read("order,customer,item\n5,0,Pen\n6,1,Ink\n", like=first).source["skipped"] == {"guest": 1}


def test_no_account_column_can_mean_one_account_with_orders(read):
    content = "order_id,item\n1,Pen\n2,Ink\n"
    one, anonymous = read(content, account_column="none"), read(content)
    assert (len(one.accounts), len(one.visits), len(anonymous.accounts)) == (1, 2, 0)
    assert [len(read(content, like=each).accounts) for each in (one, anonymous)] == [1, 0]


PLAYS = "user,item,kind,ms_heard\na,u,play,5000\na,v,Resume,61000\na,w,like,\na,x,,70000\n"


@pytest.mark.parametrize(
    ("options", "items"),
    [
        ({"where": "kind=play"}, "u"),
        ({"where": ["Kind=play", "kind = resume"]}, "uv"),
        ({"where": ["kind!=like", "kind!=", "item!=u"]}, "v"),
        ({"duration_column": "ms_heard", "min_duration": 60}, "vwx"),
    ],
)
def test_choosing_rows(options, items, read):
    log = read(PLAYS, **options)
    assert "".join(log.items.ids) == "".join(read(PLAYS, like=log).items.ids) == items
    assert sum(log.source["skipped"].values()) == 4 - len(items)


def test_a_condition_covers_a_whole_order_and_replaces_the_rule_for_cancelled_ones(read):
    assert rows(read(SHOPIFY, where="Financial Status=pending"), "item") == [["Pad"], ["Ink"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "kind"}, "COLUMN=VALUE"),
        ({"where": "sort=play"}, "no column 'sort' for --where"),
        ({"where": "kind=__import__('os')"}, "no events that can be used.*--where"),
        ({"min_duration": 5}, "--duration-column"),
        ({"min_duration": "long"}, "number of seconds"),
    ],
)
def test_bad_choices_of_rows(options, message, read):
    with pytest.raises(InputError, match=message):
        read(PLAYS, **options)


def test_inspect_points_to_fees(save, capsys):
    products = {f"2{code:03}": "Tall glass" for code in range(20)} | {
        "2900": "Next day delivery",
        "DOT": "Web",
    }
    lines = [f"1,a,{code},{name}" for code, name in products.items()]
    path = str(save("\n".join(["invoice,customer,stock code,description", *lines])))
    assert main(["inspect", path]) == 0
    assert capsys.readouterr().out.split("--exclude-items:")[1].split() == [
        *("1", "4.5%", "2900", "Next", "day", "delivery"),
        *("1", "4.5%", "DOT", "Web"),
    ]
