"""Which column holds what, by its name."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ..errors import InputError

Tiers = tuple[frozenset[str], ...]  # the first tier with a match decides; two matches in it are ambiguous
NONE = ("", "none")


def _words(heads: str, tails: str = "_") -> frozenset[str]:
    """Every head joined to every tail, where `_` stands for nothing."""
    return frozenset((head + tail).replace("_", "") for head in heads.split() for tail in tails.split())


def _ranked(names: str) -> Tiers:
    return tuple(_words(name) for name in names.split())


_ID = "id no nr num number code key ref"
_ACCOUNTS = "account customer cust user household member client shopper subscriber viewer visitor buyer"
_ITEMS = "item product prod article movie film video content track song book venue stock variant"
_VISITS = "visit basket order invoice session transaction receipt cart bill ticket trip"
_EVENTS = """event order invoice transaction trans purchase sale sales start started created watch watched
    view viewed viewing play played visit checkin session bill rating review"""

EMAIL = _words("_ customer user buyer billing", "email emailaddress") | _words("emailbilling")
ACCOUNT: Tiers = (
    _words("account"),
    _words(_ACCOUNTS, _ID) | _words("uid reviewerid"),
    _words(_ACCOUNTS) | _words("loyalty card loyaltycard", _ID),
    *(frozenset({name}) for name in sorted(EMAIL, key=lambda name: (len(name), name))),
    _words(_ACCOUNTS, "name"),
)
ITEM_IDS: Tiers = (
    _words("item"),
    _words(_ITEMS, _ID) | _words("iid"),
    _words("_ item product lineitem", "sku") | _words("asin isbn ean upc gtin barcode"),
    _words("episode media", "id key"),
    _words("show series", "id key"),
)
DESCRIPTION = _words("_ item product", "description")
LISTS = _words("items products articles lineitems skus itemlist productlist itemids productids")
ITEM: Tiers = (
    *ITEM_IDS,
    _words(_ITEMS.replace(" stock variant", ""), "_ name title") | _words("title show lineitemname"),
    DESCRIPTION,
    LISTS,
)
# A time of day alone is told from a whole time by the cells, not by the name.
TIME: Tiers = (
    _words("time"),
    _words("_ event unix", "timestamp datetime") | _words("ts unixtime epoch unixreviewtime"),
    _words(_EVENTS.replace("watch ", "").replace("play ", ""), "time datetime timestamp ts")
    | _words("created started ordered purchased watched viewed played occurred", "at")
    | _words("timeofday clock when dateandtime"),
)
DATE: Tiers = (
    _words("date"),
    _words(_EVENTS, "date dt on") | _words("date", _EVENTS) | _words("dt tdat day"),
)
# Columns that cannot be accounts under another name, so a table with no others is one account's.
DETAILS = _words(
    "artist album author year url uri link price total amount currency rating score review notes tags season",
    "_ name",
)
PROFILE = _words("profile", "_ name")
EVENT_ROLES: dict[str, Tiers] = {
    "account": ACCOUNT,
    "item": ITEM,
    "time": TIME,
    "date": DATE,
    "visit": (
        _words("visit"),
        _words(_VISITS, "id"),
        _words(_VISITS, _ID),
        _words(_VISITS.replace(" bill ticket", "")),
    ),
    "category": _ranked("""category categoryid productcategory itemcategory productsubclass subclass
        subcategory categoryname categorycode genre genres aisle aisleid department departmentid"""),
    "device": _ranked("device deviceid devicetype devicename"),
    "duration": _ranked("duration"),
    "quantity": (
        _words("quantity"),
        _words("_ item product order lineitem", "quantity qty") | _words("units"),
    ),
    "person": (),
    "profile": (PROFILE,),
}
QUERY_ROLES: dict[str, Tiers] = {
    "query": _ranked("query queryid"),
    "account": ACCOUNT,
    "time": (*TIME, _words("at")),
    "date": DATE,
    "person": _ranked("person"),
    "items": _ranked("items itemids products with basket cart item"),
}
TITLE: Tiers = (_words("title"), _words(_ITEMS, "title name"), _words("name"), DESCRIPTION)
_PLACE = re.compile(
    r"((?:line|product)?[ _]?(?:item|product|article|sku|qty|quantity)(?:[ _]?(?:id|name))?)"
    r"[ _#.]*(\d{1,4})([ _].*)?",
    re.IGNORECASE,
)


@lru_cache(4096)
def plain_name(name: str) -> str:
    """A name without case, spacing, punctuation, RecBole's `:type`, or a `(UTC)` or `(seconds)` after it."""
    name = re.sub(
        r":(token|float)(_seq)?$|[ _]\(?(utc|gmt)\)?$| \((h+:mm:ss|s|sec|seconds)\)$",
        "",
        name.strip().casefold(),
    )
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).replace("#", "no"))


def numbered_columns(header: Sequence[str]) -> dict[str, dict[int, int]]:
    """For columns such as `Item 2` and `Item 2 Qty`, each number's position, by the name without it."""
    groups: dict[str, dict[int, int]] = {}
    for at, name in enumerate(header):
        if match := _PLACE.fullmatch(name):
            groups.setdefault(match[1] + (match[3] or ""), {})[int(match[2])] = at
    if any(re.search("item|prod|artic|sku", name, re.IGNORECASE) and 1 in groups[name] for name in groups):
        return groups
    # What pandas, R and spreadsheets call the columns that have no names.
    nameless = {at: re.fullmatch(r"(?:V|X|Column ?)?(\d{1,4})", name) for at, name in enumerate(header)}
    places = {int(match[1]): at for at, match in nameless.items() if match}
    counted = list(places) in (list(range(len(places))), list(range(1, len(places) + 1)))
    return {"item": places} if counted and len(places) > max(1, len(header) - 3) else {}


def tiers_of(name: str) -> Tiers:
    """The names that the column of a log's cue or number may have."""
    return EVENT_ROLES.get(name, (frozenset({plain_name(name)}),))


@dataclass(frozen=True)
class Roles:
    """The columns that a reader looks for."""

    tiers: Mapping[str, Tiers]
    named: Mapping[str, str] = field(default_factory=dict)  # by the user; these must exist
    earlier: Mapping[str, str] = field(default_factory=dict)  # in the training log; these come first
    has_options: bool = True  # whether --ROLE-column can settle a doubt
    options: Mapping[str, str] = field(default_factory=dict)  # for the roles that another option names

    def count(self, cells: Sequence[str]) -> int:
        """How many roles a row of cells would fill if it were the header."""
        names = {plain_name(cell) for cell in cells}
        return sum(any(names & tier for tier in self._tiers(role)) for role in self.tiers)

    def _tiers(self, role: str) -> Tiers:
        if role in self.named:
            return (frozenset({plain_name(self.named[role])} - set(NONE)),)
        if role in self.earlier:
            return (frozenset({plain_name(self.earlier[role])}), *self.tiers[role])
        return self.tiers[role]

    def matches(self, role: str, header: Sequence[str]) -> list[int]:
        """The positions of all columns that could fill a role, best first."""
        found = [
            at for tier in self._tiers(role) for at, name in enumerate(header) if plain_name(name) in tier
        ]
        return list(dict.fromkeys(found))

    def pick(
        self, header: Sequence[str], source: str, is_blank: Callable[[int], bool] = lambda at: False
    ) -> dict[str, int]:
        """The position of each role's column. Roles that no column fills are left out."""
        picked: dict[str, int] = {}
        for role in sorted(self.tiers, key=lambda role: (role not in self.named, role not in self.earlier)):
            wish, option = self.named.get(role), self.options.get(role, f"--{role}-column")
            free = [at for at in range(len(header)) if wish is not None or at not in picked.values()]
            matches = [[at for at in free if header[at] == wish != ""]]
            matches += [[at for at in free if plain_name(header[at]) in tier] for tier in self._tiers(role)]
            found = next(filter(None, matches), [])
            if len(found) > 1:
                found = [at for at in found if not is_blank(at)] or found[:1]
            if len(found) > 1:
                names = [header[at] for at in found]
                way_out = (
                    f"Choose one with {option}."
                    if self.has_options and len(set(names)) > 1
                    else "Rename or remove one."
                )
                raise InputError(
                    f"{source} has several columns that could be the {role}: {listed(names)}. {way_out}"
                )
            if found:
                picked[role] = found[0]
            elif wish is not None and wish.casefold() not in NONE:
                raise InputError(f"{source} has no column {wish!r} for {option}. It has {listed(header)}.")
        return picked


def listed(names: Sequence[object], most: int = 30) -> str:
    """Names for a message."""
    shown = [repr(str(name)[:60]) for name in names if name != ""]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")
