"""From whole accounts' events to their tables. Nothing here looks from one account to another."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ...data.building import compact
from ...data.errors import InputError
from ...data.events import EventLog
from ...data.options import ReadOptions
from ...data.streaming import Description, Stream
from ...data.summary import skips
from ...data.tables.cells import distinct
from ...data.vocabulary import UNKNOWN, Vocabulary
from ...inference.fitted import Fitted
from ...inference.gibbs.conditional import sample_apart
from ...inference.gibbs.start import PERIODS
from ...inference.labelling.summary import labelling_of
from ...inference.posterior import Draws, Posterior
from ...models.persons.groups import spans, starts_of
from ..people import account_table, assign_table, person_table
from ..population import last_draws, without_accounts
from .lists import Listing

logger = logging.getLogger("housemates")

TABLES = ("assign", "people", "accounts", "lists")
BLOCK_EVENTS = 200_000  # sampled at once. An account's tastes count for an event for every two topics
EXACT = 10**7  # the events that topics are worth, where they are true draws


@dataclass(frozen=True, eq=False)
class Labeller:
    """All that a worker needs. It holds no account, and can be pickled."""

    population: Fitted
    tables: tuple[str, ...]
    listing: Listing
    chains: int | None

    @classmethod
    def of(cls, fit: Fitted, tables: Sequence[str], listing: Listing, chains: int | None = None) -> Self:
        """`chains` is the most of the fit's chains to run."""
        for name in set(tables) - set(TABLES):
            raise InputError(f"`label` makes no table named {name!r}. It makes {', '.join(TABLES)}.")
        if chains is not None and not (isinstance(chains, Integral) and chains > 0):
            raise InputError(f"--chains must be a whole number from 1, not {chains!r}.")
        labeller = cls(without_accounts(fit), tuple(tables), listing, chains)
        labeller.posterior.evidence.require_code("`label`")
        listing.check(labeller.population)
        return labeller

    @property
    def posterior(self) -> Posterior:
        assert self.population.person_posterior is not None
        return self.population.person_posterior

    def stream(self, events: Any, options: ReadOptions) -> Stream:
        """Events, read as the fit's were unless the `options` say otherwise."""
        if isinstance(events, EventLog):
            raise InputError("`label` reads frames and files. Give it the log's `to_frame()`.")
        needs = ("account",) if self.population.log.time is None else ("account", "time")
        return Stream(events, options, self.population.log, needs=needs)

    def pieces(self, stream: Stream) -> Iterator[pa.Table]:
        """The stream's, and then a warning of any evidence that the fit had and these events have not."""
        like, events, unknown, names = self.population.log, 0, 0, set()
        for piece in stream:
            codes, ids = distinct(piece["item"])
            unseen = like.items.codes(np.array(ids.to_pylist(), object)) == UNKNOWN
            events, unknown = events + len(piece), unknown + np.count_nonzero(unseen[codes])
            names |= {name for name in piece.column_names if piece[name].null_count < len(piece)}
            yield piece
        if events and (missing := [name for name in (*like.cues, *like.numbers) if name not in names]):
            logger.warning(
                f"The fit read {', '.join(missing)}, and these events have none. Fewer persons will be found."
            )
        if unknown > events / 2:
            logger.warning(f"The fit never saw the items of {unknown / events:.0%} of these events.")

    def label(
        self, events: pa.Table, description: Description
    ) -> tuple[dict[str, pd.DataFrame], dict[str, int]]:
        """The tables of some whole accounts, and the rows skipped as copies, returns or undone orders."""
        log = self._log(events, description)
        if not len(log):
            # The tables of one made-up event have the columns and the types that any others have.
            tables = self._tables(self._log(_stand_in(events.schema), description))
            return {name: table.head(0) for name, table in tables.items()}, log.source["skipped"]
        costs = starts_of(np.diff(log.starts) + self.posterior.evidence.tastes.topics // 2)
        edges = [log.starts[costs.searchsorted(span)] for span in spans(costs, BLOCK_EVENTS)]
        blocks = [
            self._tables(log if len(edges) == 1 else compact(log.take(np.arange(*each)))) for each in edges
        ]
        tables = {name: pd.concat([each[name] for each in blocks], ignore_index=True) for name in self.tables}
        if "assign" in tables and len(blocks) > 1:
            tables["assign"] = tables["assign"].sort_values("row", ignore_index=True)
        return tables, log.source["skipped"]

    def _log(self, events: pa.Table, description: Description) -> EventLog:
        """The events with the fit's columns and no other evidence. One that they lack is blank."""
        like = self.population.log
        ids = [*like.cues, *(["visit"] if like.visit is not None else [])]
        kinds = dict.fromkeys(ids, pa.string()) | dict.fromkeys(like.numbers, pa.float64())
        always = {"account", "item", "time", "fold", "row", "person", "quantity"}
        columns = {name: pa.nulls(len(events), kind) for name, kind in kinds.items()}
        columns |= {name: events[name] for name in events.column_names}
        source = description.source | {"has_clock": like.has_clock}
        whole = Description(source, dict.fromkeys(ids, False) | description.integer, description.histories)
        return whole.log(pa.table(columns), unused=columns.keys() - always - kinds.keys())

    def _tables(self, log: EventLog) -> dict[str, pd.DataFrame]:
        population, known = self.population, self.population.log.items
        # The sampler has the fit's items first, and then those that the fit never saw.
        codes = known.codes(log.items.ids)
        unseen = codes == UNKNOWN
        codes[unseen] = len(known) + np.arange(np.count_nonzero(unseen))
        items = Vocabulary(np.concatenate([known.ids, log.items.ids[unseen]]))
        coded = replace(log, items=items, item=codes[log.item])
        posterior = self._sample(coded)
        fit = replace(population, log=log, person_posterior=posterior)
        popularity = np.append(self.posterior.draws.topic_items[0].mean(axis=0), 0)[
            np.minimum(codes, len(known))
        ]
        makers = {
            "assign": lambda: assign_table(fit),
            "people": lambda: person_table(fit, popularity=popularity),
            "accounts": lambda: account_table(fit),
            "lists": lambda: self.listing.table(population, coded, posterior),
        }
        return {name: makers[name]() for name in self.tables}

    def _sample(self, log: EventLog) -> Posterior:
        """The posterior of `log`'s persons. Its draws have no topics, since those are the fit's."""
        evidence, chains = self.posterior.evidence, last_draws(self.posterior.draws, EXACT)[: self.chains]
        fit = self.population
        most = fit.settings["persons"] if fit.method == "em" else None
        split_merge = fit.settings.get("split_merge", True) and not most
        anchors = fit.anchors_in(log)
        sample = sample_apart(log, evidence, chains, fit.seed, anchors, most or PERIODS, split_merge)
        bare = [
            [replace(draw, topic_items=draw.topic_items[:, :0]) for draw in each] for each in sample.draws
        ]
        draws = Draws.of(log, bare)
        return Posterior(evidence, draws, labelling_of(log, draws, sample.labels, None, anchors))


def _stand_in(schema: pa.Schema) -> pa.Table:
    return pa.table([pa.array([0]).cast(each.type) for each in schema], schema=schema)


def label_frame(labeller: Labeller, events: Any, options: ReadOptions) -> dict[str, pd.DataFrame]:
    """The tables of events that fit in memory."""
    stream = labeller.stream(events, options)
    tables, skipped = labeller.label(pa.concat_tables(list(labeller.pieces(stream))), stream.description)
    source = stream.description.source
    for line in [*skips(source["skipped"]), *skips(skipped), *source["notes"]]:
        logger.warning(line)
    return tables
