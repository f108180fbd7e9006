"""Which of a table's columns are read as events, and in which roles."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from .errors import InputError
from .events import EventLog
from .exports import EXPORTS, MOVIELENS_FILES, PLAIN, Export, positions, recognise, unheaded_columns
from .options import ReadOptions
from .tables.basket_lines import BASKETS, are_baskets
from .tables.cells import cell_texts, is_blank
from .tables.columns import Columns
from .tables.names import (
    DETAILS,
    EVENT_ROLES,
    PROFILE,
    QUERY_ROLES,
    Roles,
    listed,
    numbered_columns,
    plain_name,
    tiers_of,
)
from .tables.reshaping import SAMPLE, from_lists, from_wide, list_separator
from .tables.table import Layout, Table
from .vocabulary import one_or_many


@dataclass(frozen=True)
class Wishes:
    """What the user, and any earlier log, say about the columns."""

    roles: Roles
    cues: list[str]
    numbers: list[str]
    plain: bool  # no export's rules apply, nor those for orders
    earlier: dict[str, Any]  # the earlier log's `source`

    def export_of(self, header: list[str]) -> Export:
        return PLAIN if self.plain else recognise(header)

    def roles_in(self, export: Export) -> Roles:
        tiers = dict(self.roles.tiers)
        for role, names in export.roles.items():
            own = tuple(frozenset({plain_name(name)}) for name in names.split("|"))
            tiers[role] = (*own, *tiers[role]) if names else ()
        return replace(self.roles, tiers=tiers)

    def layout(self) -> Layout:
        members = [*(export.files for export in EXPORTS if export.files), *MOVIELENS_FILES]
        lookups = {name: key for export in EXPORTS for name, key in export.lookups.items()}
        return Layout(self.roles, _headerless, members=members, lookups=lookups, kind=self._kind)

    def _kind(self, header: list[str]) -> Hashable:
        """Files are parts of one log if they agree on these columns. A catalogue has only its items."""
        if name := self.export_of(header).name:
            return name
        best = {
            role: self.roles.matches(role, header)[:1]
            for role in ("item", "account", "time", "date", "visit")
        }
        names = {role: plain_name(header[found[0]]) for role, found in best.items() if found}
        if "item" in names and len(names) > 1:
            return frozenset(names.items())
        return "wide" if numbered_columns(header) else None


def wishes_of(options: ReadOptions, like: EventLog | None) -> Wishes:
    earlier = {} if like is None else like.source
    cues = ["device", *(() if like is None else like.cues), *map(str, one_or_many(options.cues or ()))]
    numbers = [
        "duration",
        *(() if like is None else like.numbers),
        *map(str, one_or_many(options.numbers or ())),
    ]
    for option, (own, *names) in (("--cue", cues), ("--number", numbers)):
        for name in set(names) - {own}:
            if name in ("", "row", "fold", *EVENT_ROLES, *QUERY_ROLES):
                raise InputError(
                    f"{option} {name!r}: that name is kept for a role of its own in logs and queries. "
                    "Rename the column."
                )
    if both := sorted(set(cues) & set(numbers)):
        raise InputError(f"The column {both[0]!r} cannot be both a --cue and a --number.")
    given = {role: getattr(options, f"{role}_column", None) for role in EVENT_ROLES}
    named = {role: str(name) for role, name in given.items() if name is not None}
    if named.get("time", "-").casefold() in ("", "none"):
        named.setdefault("date", "none")
    flags = {
        str(name): flag
        for flag, names in (("--cue", options.cues), ("--number", options.numbers))
        for name in one_or_many(names or ())
    }
    named = dict.fromkeys(earlier.get("ignored_roles", ()), "none") | named | {name: name for name in flags}
    tiers = EVENT_ROLES | {name: tiers_of(name) for name in (*cues, *numbers)}
    roles = Roles(tiers, named, earlier.get("columns", {}), options=flags)
    # A log of format 1 knew no exports, and its new events must get the items that its old ones got.
    plain = options.export == "none" or earlier.get("plain", "columns" in earlier)
    return Wishes(roles, list(dict.fromkeys(cues)), list(dict.fromkeys(numbers)), plain, earlier)


def _headerless(rows: list[list[str]], known: int) -> list[str] | None:
    if known > 1:
        return None
    return unheaded_columns(rows) or (BASKETS if are_baskets(rows) else None)


@dataclass(frozen=True)
class Chosen:
    columns: Columns
    export: Export
    roles: Roles
    separator: str | None  # of the items in one cell

    def spares(self, role: str) -> list[int]:
        """The columns that could have filled a role, and have none."""
        matches = replace(self.roles, named={}).matches(role, self.columns.table.header)
        return [at for at in matches if at not in self.columns.picked.values()]


def choose(table: Table, wishes: Wishes, wanted: str) -> Chosen:
    """Load the columns that have roles, with one item in each row, and those in `wanted`, as `a|b`."""
    table = from_wide(table, wishes.roles_in(wishes.export_of(table.header)))
    export = wishes.export_of(table.header)
    roles = wishes.roles_in(export)
    wanted = "|".join([wanted, export.other_columns])
    columns = _load(table, roles, wanted)
    item = columns.cells["item"]
    visits = set(cell_texts(columns.cells["visit"][:SAMPLE])[0]) if "visit" in columns else ()
    baskets = not wishes.earlier and not wishes.plain and len(visits) == min(columns.size, SAMPLE)
    separator = list_separator(item, columns.names["item"], baskets)
    if separator != "" and wishes.earlier.get("columns", {}).get("item") == columns.names["item"]:
        separator = wishes.earlier.get("item_separator") or separator
    if separator is not None:
        columns = _load(from_lists(table, columns.picked["item"], item, separator, roles), roles, wanted)
    _settle_account(columns, roles, export)
    return Chosen(columns, export, roles, separator)


def _load(table: Table, roles: Roles, wanted: str) -> Columns:
    """A column with no value gives way to the next that could fill its role."""
    header, others = list(table.header), positions(wanted, table.header)

    def blank(at: int, cells: Any) -> bool:
        return table.header[at] not in table.filled and is_blank(cells)

    def pick() -> dict[str, int]:
        return roles.pick(header, table.name, lambda at: blank(at, table.load([at])[0]))

    picked = pick()
    if "item" not in picked:
        raise _lacks("item", table, picked)
    while True:
        columns = Columns(table, picked, others)
        for role, at in picked.items():
            if role not in roles.named and columns.size and blank(at, columns.cells[role]):
                header[at] = ""
        better = pick()
        # With no other in its place, the column stays, so that its rows are skipped and not misread.
        for needed in ({"item"}, {"account"}, {"time", "date"}):
            if not needed & set(better):
                better |= {role: picked[role] for role in needed & set(picked)}
        if better == picked:
            return columns
        picked = better


def _settle_account(columns: Columns, roles: Roles, export: Export) -> None:
    """A profile is the known person of a viewing export. Other tables must say whose their events are."""
    table = columns.table
    if "profile" in columns:
        for held in (columns.cells, columns.names, columns.picked):
            profile: Any = held.pop("profile")
            if "account" not in columns and "person" not in roles.named:
                held["person"] = profile
    by_profile = plain_name(columns.names.get("person", "")) in PROFILE
    if (
        "account" in columns
        or "visit" in columns
        or "account" in roles.named
        or by_profile
        or export.one_account
    ):
        return
    used = {*columns.picked.values(), *columns.others}
    unused = [name for at, name in enumerate(table.header) if name and at not in used]
    if any(plain_name(name) not in DETAILS for name in unused):
        more = ", or give --account-column none if all events are one account's"
        raise _lacks("account", table, columns.picked, more)


def _lacks(role: str, table: Table, picked: dict[str, int], more: str = "") -> InputError:
    unheaded = (
        "" if table.typed or len(picked) > 1 else " If it has no header, give --columns or --format baskets."
    )
    return InputError(
        f"{table.name} has no {role} column. It has {listed(table.header)}. "
        f"Name it with --{role}-column{more}.{unheaded}"
    )
