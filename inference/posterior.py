"""What a fit of persons keeps: whole draws, and one answer to who made each event."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from ..data.events import EventLog
from ..models.persons.evidence import Evidence
from ..models.persons.groups import narrow, owners, places, starts_of
from ..models.scorer import Arrays
from .draws import Draw

OF_PERSONS = ("weight", "tastes", "taste_strength")  # the fields of a `Draw` that become rows


class _Named:
    """A record whose arrays are annotated with the names of their dimensions."""

    @classmethod
    def dimensions(cls) -> dict[str, tuple[str, ...]]:
        kinds = cls.__annotations__.items()
        return {name: kind.__metadata__ for name, kind in kinds if hasattr(kind, "__metadata__")}

    def arrays(self) -> Arrays:
        return {name: each for name in self.dimensions() if (each := getattr(self, name)) is not None}

    def at(self, **indices: Any) -> Self:
        """The record at some indices of its dimensions."""
        taken = self.arrays()
        for name, dimensions in self.dimensions().items():
            for axis, dimension in enumerate(dimensions):
                if dimension in indices and name in taken:
                    taken[name] = taken[name][(*[slice(None)] * axis, indices[dimension])]
        return replace(self, **taken)  # pyright: ignore[reportArgumentType]


@dataclass(frozen=True, eq=False)
class Draws(_Named):
    """Whole draws. A row is one person in one draw, and rows are sorted by account and then by draw.

    A component's sufficient statistics are not kept, since they follow from the log and the `labels`.
    """

    chain: Annotated[np.ndarray, "draw"]
    sizes: Annotated[np.ndarray, "account", "draw"]  # the number of rows
    labels: Annotated[np.ndarray, "event", "draw"]  # the row, counted from the first of its account and draw
    weight: Annotated[np.ndarray, "row"]
    tastes: Annotated[np.ndarray, "row", "topic"]
    taste_strength: Annotated[np.ndarray | None, "row"]
    topic_items: Annotated[np.ndarray, "draw", "topic", "item"]
    topic_strength: Annotated[np.ndarray | None, "draw", "topic"]
    hyperparameters: Arrays = field(default_factory=dict)  # [draw, ...]
    sites: Arrays = field(default_factory=dict)  # [row, ...]

    def __len__(self) -> int:
        return len(self.chain)

    @classmethod
    def of(cls, log: EventLog, chains: list[list[Draw]]) -> Self:
        draws = [draw for chain in chains for draw in chain]
        order = np.argsort(np.concatenate([draw.person_account for draw in draws]), kind="stable")

        def joined(name: str, join: Any) -> Any:
            parts = [getattr(draw, name) for draw in draws]
            return None if parts[0] is None else join(parts, dtype=np.float32)

        rows = {name: joined(name, np.concatenate) for name in OF_PERSONS}
        sizes = [np.bincount(draw.person_account, minlength=len(log.accounts)) for draw in draws]
        return cls(
            chain=owners(starts_of(np.array([len(chain) for chain in chains]))),
            sizes=narrow(np.column_stack(sizes)),
            labels=np.column_stack(
                [narrow(places(draw.person_account))[draw.event_person] for draw in draws]
            ),
            **{name: None if each is None else each[order] for name, each in rows.items()},  # pyright: ignore[reportArgumentType]
            topic_items=joined("topic_items", np.stack),
            topic_strength=joined("topic_strength", np.stack),
            hyperparameters={
                name: np.stack([draw.hyperparameters[name] for draw in draws], dtype=float)
                for name in draws[0].hyperparameters
            },
            sites={
                name: np.concatenate([draw.sites[name] for draw in draws])[order] for name in draws[0].sites
            },
        )

    @cached_property
    def row_starts(self) -> np.ndarray:
        """[account × draw + 1]"""
        return starts_of(self.sizes.ravel())

    def event_rows(self, log: EventLog, draw: int) -> np.ndarray:
        """Each event's row in a draw."""
        return self.row_starts[draw : -1 : len(self)][log.account] + self.labels[:, draw]

    def draw(self, log: EventLog, number: int) -> Draw:
        """One of the draws that `of` was given."""
        one = self.some(np.array([number]))
        return Draw(
            one.event_rows(log, 0),
            owners(one.row_starts),
            one.weight,
            one.tastes,
            one.topic_items[0],
            {name: each[0] for name, each in one.hyperparameters.items()},
            one.taste_strength,
            None if one.topic_strength is None else one.topic_strength[0],
            one.sites,
        )

    def some(self, draws: np.ndarray) -> Self:
        """The draws at sorted indices."""
        rows = np.isin(owners(self.row_starts) % len(self), draws)
        hyperparameters = {name: each[draws] for name, each in self.hyperparameters.items()}
        return replace(self.at(draw=draws, row=rows), hyperparameters=hyperparameters)

    def at(self, **indices: Any) -> Self:
        rows = indices.get("row", slice(None))
        return replace(super().at(**indices), sites={name: each[rows] for name, each in self.sites.items()})


@dataclass(frozen=True, eq=False)
class Labelling(_Named):
    """The persons that users are shown."""

    label: Annotated[np.ndarray, "event"]  # the person, counted from 0 in the account
    probability: Annotated[np.ndarray, "event"]  # the share of draws that agree
    starts: Annotated[np.ndarray, "account_edge"]  # account `a` has the persons `starts[a]:starts[a + 1]`
    number: Annotated[np.ndarray, "person"]  # by which users know them
    counts: Annotated[np.ndarray, "chain", "count_draw", "account"]  # draws of the number of persons
    # The highest number that an earlier fit or update gave, so that none is given twice
    retired: Annotated[np.ndarray | None, "account"] = None

    @classmethod
    def of_one_person(cls, log: EventLog) -> Self:
        """Every account as one person, for draws that are only to predict items."""
        ones = np.ones(len(log.accounts), np.int32)
        return cls(
            np.zeros(len(log), np.int32),
            np.ones(len(log), np.float32),
            starts_of(ones),
            ones,
            ones[None, None],
        )

    def with_counts(self, accounts: np.ndarray, counts: np.ndarray) -> Self:
        """With new `counts` [chain, draw, account] for some `accounts`, thinned or repeated to fit."""
        draws = np.arange(self.counts.shape[1]) * counts.shape[1] // self.counts.shape[1]
        whole = self.counts.astype(np.int64)
        whole[..., accounts] = counts[:, draws]
        return replace(self, counts=narrow(whole))

    def highest_numbers(self) -> np.ndarray:
        """For each account, the highest number that any of its persons has, or has ever had."""
        highest = np.zeros(len(self.starts) - 1, np.int32) if self.retired is None else self.retired.copy()
        np.maximum.at(highest, owners(self.starts), self.number)
        return highest

    def above(self, highest: np.ndarray, log: EventLog, earlier: np.ndarray) -> Self:
        """New persons, whose numbers follow the `earlier` [event] ones, moved past the `highest` too."""
        had, account = np.zeros_like(highest), owners(self.starts)
        np.maximum.at(had, log.account, earlier.astype(had.dtype))
        number = self.number + (highest - had)[account] * (self.number > had[account])
        return replace(self, number=number, retired=highest)

    def persons(self, log: EventLog) -> np.ndarray:
        """Each event's person, counted over the whole log."""
        return self.starts[log.account] + self.label


@dataclass(frozen=True, eq=False)
class Posterior:
    """It goes with one log, whose codes and order its arrays follow."""

    evidence: Evidence
    draws: Draws
    labelling: Labelling

    def of_events(self, which: np.ndarray) -> Self:
        """The posterior that goes with `log.take(which)`."""
        return replace(self, draws=self.draws.at(event=which), labelling=self.labelling.at(event=which))

    def goes_with(self, log: EventLog) -> bool:
        """Whether every array is there, in the shape that the log and the others call for."""
        draws, accounts = self.draws, len(log.accounts)
        sizes = {"event": len(log), "account": accounts, "account_edge": accounts + 1, "item": len(log.items)}
        sizes |= {"draw": len(draws), "row": draws.sizes.sum(), "person": self.labelling.starts.max()}
        sizes["topic"] = self.evidence.tastes.topics
        for record in (draws, self.labelling):
            for name, values in record.arrays().items():
                axes = record.dimensions()[name]
                if len(axes) != values.ndim or values.shape != tuple(map(sizes.get, axes, values.shape)):
                    return False
        return (
            all(each.shape[:1] == (sizes["draw"],) for each in draws.hyperparameters.values())
            and all(each.shape[:1] == (sizes["row"],) for each in draws.sites.values())
            and self.evidence.hyperparameters <= draws.hyperparameters.keys()
        )

    def groups(self) -> dict[str, Arrays]:
        """The arrays, in the groups of a model file."""
        return {
            "draws": self.draws.arrays(),
            "hyperparameters": self.draws.hyperparameters,
            "sites": self.draws.sites,
            "labelling": self.labelling.arrays(),
        }

    @classmethod
    def from_groups(cls, evidence: Evidence, groups: Mapping[str, Arrays]) -> Self:
        arrays: dict[str, Any] = {"taste_strength": None, "topic_strength": None} | groups["draws"]
        draws = Draws(**arrays, hyperparameters=groups["hyperparameters"], sites=groups["sites"])
        return cls(evidence, draws, Labelling(**groups["labelling"]))
