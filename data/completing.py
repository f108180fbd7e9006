"""Ids that a row does not hold in one cell: its item's, its account's and its order's."""

# pyarrow.compute makes its functions at import.
# pyright: reportAttributeAccessIssue=false

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .building import Coded
from .choosing import Chosen
from .exports import positions
from .numerals import TOTAL
from .orders import are_guests, blank, continued, filled_within, like_guests, order_field, with_spare
from .tables.cells import distinct, read_id_column, spread
from .tables.names import EMAIL, LISTS, plain_name
from .vocabulary import UNKNOWN


def read_items(chosen: Chosen, kept: np.ndarray, notes: list[str]) -> Coded:
    """Each row's item. One without an id goes by its name, and an export may say more."""
    columns, export = chosen.columns, chosen.export
    header, item = columns.table.header, columns.ids("item")
    for at in () if "item" in chosen.roles.named else chosen.spares("item"):
        wanted = kept & (item.codes == UNKNOWN)
        # An export's rows without an item of its own are no events, whatever else describes them.
        foreign = "item" in export.roles and at not in positions(export.roles["item"], header)
        if wanted.any() and not foreign and plain_name(header[at]) not in LISTS:
            item = with_spare(item, _ids_at(chosen, at, "item"), wanted)
            if (count := np.count_nonzero(item.codes[wanted] != UNKNOWN)) and not export.name:
                notes.append(f"Rows with no {columns.names['item']!r} go by {header[at]!r}: {count:,}.")
    if export.items:
        merged, ids = distinct(pa.array(export.items(item.ids.to_pylist()), pa.string()))
        item = replace(item, codes=spread(merged, item.codes, UNKNOWN), ids=ids)
    if "item" not in chosen.roles.named and (found := positions(export.artist, header)):
        artist, name = _texts(_ids_at(chosen, found[0], "artist")), _texts(item)
        item = Coded(*distinct(pc.coalesce(pc.binary_join_element_wise(artist, name, " - "), name)))
    return item


def complete_orders(events: dict[str, Any], cues: list[str], kept: np.ndarray, notes: list[str]) -> None:
    """Give an order's later lines the fields that only its first has."""
    fields = {
        role: getattr(events[role], "codes", events[role]) for role in ("account", "time") if role in events
    }
    if "visit" not in events or not fields:
        return
    visit, item = events["visit"].codes, events["item"]
    bare = np.logical_and.reduce([kept, visit == UNKNOWN, *map(blank, fields.values())])
    if bare.any():
        totals = np.array([bool(TOTAL.fullmatch(name)) for name in item.ids.to_pylist()], bool)
        visit = continued(visit, bare & ~spread(totals, item.codes, True))
        events["visit"] = replace(events["visit"], codes=visit)
    completed = np.zeros(len(kept), bool)
    for role, values in fields.items():
        filled = filled_within(visit, values)
        if filled is not values:
            completed |= blank(values) & ~blank(filled)
            events[role] = filled if role == "time" else replace(events[role], codes=filled)
    for name in [name for name in cues if name in events]:
        events[name] = replace(events[name], codes=order_field(visit, events[name].codes))
    if count := np.count_nonzero(completed & kept):
        notes.append(f"Rows that took their account or time from another line of their visit: {count:,}.")


def complete_accounts(
    events: dict[str, Any], chosen: Chosen, kept: np.ndarray, had_guests: bool | None, notes: list[str]
) -> np.ndarray:
    """Guests and rows with no account go by their e-mail address. Returns the guests' rows.

    `had_guests` is an earlier log's answer to whether ids such as 0 are guests, where it has one.
    """
    columns, account = chosen.columns, events["account"]
    header, guests = columns.table.header, like_guests(account) & kept
    missing = kept & (account.codes == UNKNOWN) & ("account" not in chosen.roles.named)
    if not (guests.any() or missing.any()):
        return guests
    visit = events["visit"].codes if "visit" in events else None
    at = next((at for at in chosen.spares("account") if plain_name(header[at]) in EMAIL), None)
    email = None if at is None else _ids_at(chosen, at, "account")
    if email is not None and visit is not None:
        email = replace(email, codes=filled_within(visit, email.codes))
    if guests.any():
        orders = visit if is_of_orders(chosen) and "cust" in columns.names["account"].lower() else None
        found = had_guests is None and (
            chosen.export.guests or are_guests(guests, account.codes, email, orders)
        )
        guests &= bool(had_guests or found)
    account = replace(account, codes=np.where(guests, UNKNOWN, account.codes).astype(np.int32))
    if email is not None and at is not None:
        account = with_spare(account, email, guests | missing)
        if count := np.count_nonzero((guests | missing) & (account.codes != UNKNOWN)):
            notes.append(
                f"Rows of guests, who have no {columns.names['account']!r}, go by {header[at]!r}: {count:,}."
            )
    events["account"] = account
    return guests


def is_of_orders(chosen: Chosen) -> bool:
    """Whether a table is a shop's, where "cancelled" is said of an order and not of a series."""
    header, names = chosen.columns.table.header, chosen.columns.names
    return "quantity" in names or any(
        re.match("order|invoice|receipt|transaction|purchase|financial", plain_name(name)) for name in header
    )


def _ids_at(chosen: Chosen, at: int, role: str) -> Coded:
    return read_id_column(chosen.columns.other(at), chosen.columns.table, role)


def _texts(column: Coded) -> pa.Array:
    ids = pc.utf8_trim_whitespace(pc.replace_substring(column.ids, "\xa0", " "))
    return ids.take(pa.array(column.codes, mask=column.codes == UNKNOWN))
