"""Which column holds what, by its name."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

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

ACCOUNT: Tiers = (
    _words("account"),
    _words(_ACCOUNTS, _ID) | _words("uid reviewerid"),
    _words(_ACCOUNTS) | _words("loyalty card loyaltycard", _ID),
    _words("_ customer user", "email") | _words(_ACCOUNTS, "name"),
)
ITEM: Tiers = (
    _words("item"),
    _words(_ITEMS, _ID)
    | _words("_ item product lineitem", "sku")
    | _words("iid asin isbn ean upc gtin barcode"),
    _words(_ITEMS.replace(" stock variant", ""), "_ name title") | _words("title show lineitemname"),
    _words("_ item product", "description"),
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
PROFILE = _words("profile", "_ name")
EVENT_ROLES: dict[str, Tiers] = {
    "account": ACCOUNT,
    "item": ITEM,
    "time": TIME,
    "date": DATE,
    "visit": (_words("visit"), _words(_VISITS, _ID), _words(_VISITS.replace(" bill ticket", ""))),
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
TITLE: Tiers = (_words("title"), _words(_ITEMS, "title name"), _words("name"), ITEM[-1])


def plain_name(name: str) -> str:
    """A name without case, spacing, punctuation, RecBole's `:type` or a `(UTC)` after it."""
    name = re.sub(r":(token|float)(_seq)?$|[ _]\(?(utc|gmt)\)?$", "", name.strip().casefold())
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).replace("#", "no"))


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

    def pick(self, header: Sequence[str], source: str) -> dict[str, int]:
        """The position of each role's column. Roles that no column fills are left out."""
        picked: dict[str, int] = {}
        for role in sorted(self.tiers, key=lambda role: (role not in self.named, role not in self.earlier)):
            wish, option = self.named.get(role), self.options.get(role, f"--{role}-column")
            free = [at for at in range(len(header)) if wish is not None or at not in picked.values()]
            matches = [[at for at in free if header[at] == wish != ""]]
            matches += [[at for at in free if plain_name(header[at]) in tier] for tier in self._tiers(role)]
            found = next(filter(None, matches), [])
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
