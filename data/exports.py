"""The exports that are read with no options, as one table."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from .shows import shows_of
from .tables.names import plain_name


@dataclass(frozen=True)
class Skip:
    """Rows are no events if a cell in one of `columns` matches `pattern`, whole and in any case."""

    reason: str
    columns: str
    pattern: str


@dataclass(frozen=True, kw_only=True)
class Export:
    """A kind of file. Names of columns are matched like any others, and `a|b` means `a`, or else `b`."""

    name: str | None
    marks: tuple[str, ...] = ()  # the columns that identify it
    nothing_else: bool = False  # it has no other columns
    files: tuple[str, ...] = ()  # its files in a download of many; the first must be there
    lookups: Mapping[str, str] = field(default_factory=dict)  # a file to join on a column
    unheaded: tuple[str, str] | None = (
        None  # a pattern for its rows where it has no header, and their columns
    )
    roles: Mapping[str, str] = field(default_factory=dict)  # tried before the usual names; "" is no column
    one_account: bool = False
    utc: bool = False
    guests: bool = False  # account 0 is anybody
    skips: tuple[Skip, ...] = ()
    min_duration: float = 0
    time_is_end: bool = False  # so a duration only chooses rows: the models count it from the time on
    artist: str = ""  # goes before an item's name, which alone is not unique
    items: Callable[[list[str]], list[str]] | None = None  # from distinct cells to the items meant
    order_gaps: tuple[
        str, ...
    ] = ()  # in place of times: an order's number, weekday, hour and days since the last

    @property
    def other_columns(self) -> str:
        """Those that its rules read, beside the ones with roles."""
        return "|".join([self.artist, *self.order_gaps, *(skip.columns for skip in self.skips)])


def _line_items(cells: list[str]) -> list[str]:
    """The product in a cell like `name:Mug|product_id:11|quantity:1`."""
    fields = [dict(re.findall(r"(\w+):([^|]*)", cell)) if "|" in cell else {} for cell in cells]
    return [each.get("sku") or each.get("name") or cell for each, cell in zip(fields, cells, strict=True)]


_SPOTIFY = {"one_account": True, "utc": True, "min_duration": 30, "time_is_end": True}
_SPOTIFY_ARTIST = "master_metadata_album_artist_name"
_SPOTIFY_ROLES = {"time": "ts", "duration": "ms_played", "device": "platform", "category": _SPOTIFY_ARTIST}

EXPORTS = (
    Export(
        name="Netflix viewing activity",
        marks=("Profile Name", "Start Time", "Duration", "Title"),
        files=("ViewingActivity*.csv",),
        one_account=True,
        utc=True,
        skips=(Skip("trailer or preview", "Supplemental Video Type", r"(?!n/?a$|nan$|null$|none$|-$).+"),),
        min_duration=120,
        items=shows_of,
    ),
    Export(name="Netflix viewing history", marks=("Title", "Date"), nothing_else=True, items=shows_of),
    Export(
        name="Spotify extended streaming history",
        marks=("ts", "ms_played", _SPOTIFY_ARTIST),
        files=("Streaming_History_*.json",),
        roles=_SPOTIFY_ROLES | {"item": "master_metadata_track_name|episode_show_name|audiobook_title"},
        artist=_SPOTIFY_ARTIST,
        **_SPOTIFY,
    ),
    Export(
        name="Spotify extended streaming history",  # without artists, only a track's address is unique
        marks=("ts", "ms_played", "spotify_track_uri|master_metadata_track_name"),
        files=("endsong*.json",),
        roles=_SPOTIFY_ROLES | {"item": "spotify_track_uri|master_metadata_track_name|episode_show_name"},
        **_SPOTIFY,
    ),
    Export(
        name="Spotify streaming history",
        marks=("endTime", "msPlayed", "trackName|podcastName"),
        files=("StreamingHistory*.json",),
        roles={
            "item": "trackName|podcastName",
            "time": "endTime",
            "duration": "msPlayed",
            "category": "artistName",
        },
        artist="artistName",
        **_SPOTIFY,
    ),
    Export(
        name="Last.fm scrobbles",
        marks=("uts|utc_time", "artist", "track"),
        unheaded=(r".+,\d\d \w{3} \d{4},? \d\d:\d\d", "artist,album,track,utc_time"),
        roles={"item": "track", "time": "uts|utc_time", "category": "artist"},
        artist="artist",
        one_account=True,
        utc=True,
    ),
    Export(
        name="YouTube watch history",
        marks=("header", "titleUrl", "time"),
        files=("watch-history.json",),
        roles={"item": "titleUrl"},
        one_account=True,
        utc=True,
        skips=(
            Skip("advertisement", "details", ".+"),
            Skip("not a video", "titleUrl", r"(?!.*([?&]v=|youtu\.be/|/shorts/)).*"),
        ),
    ),
    Export(
        name="Tautulli history",
        marks=("rating_key", "started|date", "user_id|user|friendly_name"),
        roles={
            "account": "user_id|user|friendly_name",
            "item": "rating_key",
            "time": "started|date",
            "duration": "play_duration|duration",
            "device": "player|machine_id|platform",
            "category": "grandparent_title",
            "visit": "",
        },
        utc=True,
        skips=(Skip("trailer or preview", "media_type", "clip|trailer"),),
    ),
    Export(
        name="Shopify orders",
        marks=("Lineitem name", "Lineitem quantity|Lineitem sku"),
        roles={
            "account": "Email",
            "item": "Lineitem sku|Lineitem name",
            "visit": "Order ID|Name|Id",
            "device": "",
        },
    ),
    Export(
        name="WooCommerce orders",
        marks=("order_id|order_number", "billing_email|Email (Billing)"),
        roles={
            "account": "customer_id|customer_user|Customer User ID|billing_email|Email (Billing)",
            "item": "product_id|item_product_id|Product Item id|SKU|item_sku|Product Item SKU|product_name"
            "|item_name|Product Item Name|Name|line_item|line_items",
            "visit": "order_id|order_number",
            "date": "order_date|date_created",
            "quantity": "Quantity (- Refund)|quantity|item_quantity|Product Item Quantity",
        },
        guests=True,
        items=_line_items,
    ),
    Export(
        name="Amazon orders",
        marks=("Order ID", "Order Date", "ASIN|ASIN/ISBN"),
        files=("Retail.OrderHistory*.csv",),
        roles={"item": "ASIN|ASIN/ISBN", "visit": "Order ID", "quantity": "Quantity|Original Quantity"},
        one_account=True,
    ),
    Export(
        name="Instacart orders",
        marks=("order_id", "user_id", "order_number", "days_since_prior_order"),
        files=("order_products*.csv*", "orders.csv*"),
        lookups={"orders.csv*": "order_id"},
        roles={"visit": "order_id"},
        order_gaps=("order_number", "order_dow", "order_hour_of_day", "days_since_prior_order"),
    ),
)
PLAIN = Export(name=None)
# Its headers need no help, so it is not among the exports that `inspect` names.
MOVIELENS_FILES = (("u.data",), ("ratings.dat",), ("ratings.csv",))
MOVIELENS_ROWS = (r"\d+,\d+,\d(\.\d)?,\d{9,10}", "account,item,rating,time")

# These hold for any table of orders, whoever exported it.
CANCELLED = "cancelled or refunded order"
_STATUS = "status|post_status|order_status|order_state|financial_status|payment_status"
UNPAID = Skip(CANCELLED, _STATUS, r"(wc-)?(failed|declined|trash|(checkout-)?draft)")
ORDER_SKIPS = (
    UNPAID,
    Skip(CANCELLED, _STATUS, r"(wc-)?(cancell?ed|(fully[ _])?refunded|returned|void(ed)?)"),
    Skip(CANCELLED, "cancelled_at|canceled_at|cancelled_date|cancellation_date", r"(?!0000).*\d.*"),
    Skip(CANCELLED, "cancelled|canceled|refunded|is_cancelled|is_canceled|is_refunded", "true|yes|y"),
    Skip(CANCELLED, "cancelled|canceled|is_cancelled|is_canceled|is_refunded", "1"),
)


def recognise(header: Sequence[str]) -> Export:
    """The first export whose marks a header has, or `PLAIN`."""
    for export in EXPORTS:
        marked = all(positions(mark, header) for mark in export.marks)
        if marked and not (export.nothing_else and len(list(filter(None, header))) > len(export.marks)):
            return export
    return PLAIN


def positions(names: str, header: Sequence[str]) -> list[int]:
    """Where a header has the columns in `a|b`, in that order."""
    plain = list(map(plain_name, header))
    return [plain.index(name) for name in map(plain_name, names.split("|")) if name and name in plain]


def unheaded_columns(rows: list[list[str]]) -> list[str] | None:
    """The columns of a known file that has no header."""
    for pattern, names in (MOVIELENS_ROWS, *(export.unheaded for export in EXPORTS if export.unheaded)):
        columns, lines = names.split(","), [",".join(row).rstrip(" ,").lstrip()[:1000] for row in rows]
        fits = [re.fullmatch(pattern, line) for line in lines]
        if (
            fits[0]
            and max(at for at, cell in enumerate(rows[0], 1) if cell.strip()) == len(columns)
            and fits.count(None) < len(rows) / 2
        ):
            return columns
    return None
