"""Where SVI and NUTS start: the end of a short run of the collapsed sampler, on the model's components."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ...models.persons.evidence import Evidence
from ...models.persons.groups import numbered, ranks
from ..gibbs.chain import Chain, threads
from ..gibbs.run import CORES, Run
from ..job import Job

SWEEPS, SWEEPS_WITHOUT_PERSONS = 20, 120


@dataclass(frozen=True, eq=False)
class Guess:
    label: np.ndarray  # [event], from 0 in each account, the largest person first, as stick-breaking expects
    topic: np.ndarray  # [event], for those that draw one
    values: dict[str, float]  # the hyperparameters

    def packed(self, chain: int) -> dict[str, Any]:
        """Named arrays, to save or to send."""
        arrays = vars(self) | {"values": json.dumps(self.values)}
        return {f"guess {chain}/{name}": each for name, each in arrays.items()}

    @classmethod
    def unpacked(cls, chain: int, arrays: Mapping[str, Any]) -> Self:
        found = {field.name: arrays[f"guess {chain}/{field.name}"] for field in fields(cls)}
        return cls(**found | {"values": json.loads(str(found["values"]))})


def first_guesses(job: Job, evidence: Evidence, chains: range) -> dict[str, Any]:
    """A packed guess for each of the `chains`."""
    sweeps = SWEEPS if evidence.seating else SWEEPS_WITHOUT_PERSONS
    # The run never leaves its warm-up, so it keeps no draws.
    settings = replace(job.settings, sweeps=2 * sweeps, split_merge=True)

    def guess(number: int) -> dict[str, Any]:
        chain = Chain(run.start(number))
        for sweep in range(sweeps):
            run.advance(chain, number, sweep)
        person, account = numbered(job.log.account, run.sampler.labels(chain.state))
        order, rank = np.argsort(-np.bincount(person), kind="stable"), np.empty(len(account), np.int32)
        rank[order] = ranks(account[order])
        topic = np.zeros(len(job.log), np.int32)
        topic[run.sampler.drawn] = np.concatenate(chain.state.topic)
        return Guess(rank[person], topic, dict(chain.state.values)).packed(number)

    with threads(CORES) as shard_pool, threads(CORES) as pool:
        run = Run(replace(job, settings=settings, held_out=None), evidence, shard_pool)
        return {name: each for arrays in pool.map(guess, chains) for name, each in arrays.items()}
