"""What was read, for the user to check."""

from typing import Any

import numpy as np

from .events import EventLog
from .times import DAY, iso

STRAY_GAP = 2 * 365 * DAY


def describe(log: EventLog) -> list[str]:
    """Lines that say how much was read, from which columns, and what was skipped."""
    sizes = {"event": len(log), "account": len(log.accounts), "item": len(log.items)}
    span = (
        "" if log.time is None or not len(log) else f", from {iso(log.time.min())} to {iso(log.time.max())}"
    )
    lines = [f"Read {', '.join(counted(size, noun) for noun, size in sizes.items())}{span}."]
    if total := log.source.get("sampled_from"):
        lines.append(f"They are a sample of the accounts, from {counted(total, 'event')} in all.")
    return [*lines, *how_read(log.source, log.has_clock, len(log.accounts) > 0), *doubts(log)]


def how_read(source: dict[str, Any], has_clock: bool, has_accounts: bool = True) -> list[str]:
    """The lines of `describe` that need only a log's `source`."""
    lines, rule = [], source.get("time", {})
    if export := source.get("export"):
        lines.append(f"It is a known export: {export} (--export none reads it as a plain table).")
    if source.get("files", 1) > 1:
        lines.append(f"Its {source['files']:,} files were read as one log.")
    if taken := source.get("columns"):
        lines.append(f"Columns taken: {', '.join(f'{role} = {name!r}' for role, name in taken.items())}.")
        if unused := source["unused_columns"]:
            lines.append(f"Columns not used: {', '.join(map(repr, unused[:30]))}.")
        if "account" not in taken:
            reading = "all events are one account's" if has_accounts else "all visits are anonymous"
            lines.append(f"There is no account column (--account-column), so {reading}.")
        if not {"time", "date"} & set(taken) and not has_clock:
            lines.append("There is no time column (--time-column).")
    if "date_order" in rule:
        lines.append(f"Dates were read {rule['date_order']}.")
    if "timezone" in rule:
        lines.append(
            f"Times are on the clock of {rule['timezone']}; those without an offset were taken as UTC."
        )
    elif "clock" in rule and has_clock:
        lines.append(f"Times are on the clock of {rule['clock']}. If people live elsewhere, give --timezone.")
    return [*lines, *skips(source.get("skipped", {}))]


def skips(skipped: dict[str, int]) -> list[str]:
    return [f"Skipped {counted(count, 'row')}: {reason}." for reason, count in skipped.items()]


def doubts(log: EventLog) -> list[str]:
    """The lines of `describe` on what the reader guessed, and on what looks wrong."""
    return [*log.source.get("notes", []), *_stray_times(log)]


def summarise(log: EventLog, top: int = 10) -> dict[str, Any]:
    """The facts of `describe`, and the commonest items, as JSON."""
    counts = np.bincount(log.item, minlength=len(log.items))
    commonest = np.argsort(-counts, kind="stable")[:top]
    skipped = log.source.get("skipped", {})
    others = {name: getattr(log, name) for name in ("visits", "categories", "persons")}
    cues = {name: len(cue.vocabulary) for name, cue in log.cues.items()}
    return {
        "events": len(log),
        "accounts": len(log.accounts),
        "items": len(log.items),
        "first": None if log.time is None else iso(log.time.min()),
        "last": None if log.time is None else iso(log.time.max()),
        "skipped": sum(skipped.values()),
        "skipped_by_reason": skipped,
        **{name: len(vocabulary) for name, vocabulary in others.items() if vocabulary is not None},
        **({"devices": cues["device"]} if "device" in cues else {}),
        "cues": cues,
        "numbers": list(log.numbers),
        "anonymous_events": int(log.starts[0]),
        "export": log.source.get("export"),
        "columns": log.source.get("columns", {}),
        "time_rule": log.source.get("time", {}),
        "top_items": [
            {"item": item, "events": int(count)}
            for item, count in zip(log.items.labels(commonest).tolist(), counts[commonest], strict=True)
        ],
        "notes": doubts(log),
    }


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _stray_times(log: EventLog) -> list[str]:
    """A few times far from all others stretch the calendar that the person models work on."""
    if log.time is None or not len(log):
        return []
    early, late = np.quantile(log.time[:: 1 + len(log) // 100_000], [0.05, 0.95], method="nearest")
    reach = max(STRAY_GAP, 3 * (late - early))
    strays = log.time[(log.time < early - reach) | (log.time > late + reach)]
    if not len(strays):
        return []
    return [f"Dated years away from the rest: {counted(len(strays), 'event')}, such as {iso(strays.min())}."]
