"""What only an edited function can tell ArviZ. Its conjugate components stand aside, as in queries."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from ..data.errors import InputError
from ..data.events import EventLog
from ..inference.draws import Draw
from ..inference.prior_draws import quick_draw, saved_or_drawn
from ..inference.variational.compiling import compiled
from ..inference.variational.sites import by_person
from ..models.persons.batch import Batch, TiedPairs, same_shape
from ..models.persons.evidence import Evidence, Observed
from ..models.persons.groups import places
from ..models.persons.own import edits_of
from ..models.persons.standins import NONE, standing_aside
from ..models.scorer import Arrays


class OwnSites:
    """`model` has its priors already. `width` is the room for persons."""

    def __init__(
        self,
        model: Callable[[Batch], None],
        log: EventLog,
        evidence: Evidence,
        observed: Observed,
        width: int,
    ) -> None:
        (batch,) = same_shape([Batch.of(log, evidence, observed, width)])
        self.model, self.evidence, self.batch = (
            model,
            evidence,
            replace(batch, ties=TiedPairs(NONE, NONE, NONE)),
        )
        self._beliefs = compiled(self._trace_beliefs, brief=True)

    def scores(self, draw: Draw, predictives: Arrays, rng: np.random.Generator) -> np.ndarray:
        """[unit, person]: edited log-likelihoods, from the components'. A newcomer is from the prior."""
        shape, own = (self.batch.accounts, self.batch.persons), {}
        for name, each in (draw.sites | {"is saved": np.ones(len(draw.weight), bool)}).items():
            own[name] = np.zeros((*shape, *each.shape[1:]), each.dtype)
            own[name][draw.person_account, places(draw.person_account)] = each
        beliefs = self._beliefs(rng.integers(2**31, dtype=np.int32), draw.hyperparameters, own, predictives)
        seating = self.evidence.seating
        seats = (
            predictives[seating.name] if seating and seating.name in edits_of(self.evidence).replaced else 0
        )
        return np.log(np.asarray(beliefs, float) + 1e-38) + seats

    def prior(self, draws: int, seed: int) -> Arrays:
        """[draw, ...] of each site that the function samples: the shared ones, and one person's."""

        def one(key: Any) -> dict[str, Any]:
            found = {}
            for name, site in self._trace(key, {}, quick_draw).items():
                plates = {frame.name for frame in site.get("cond_indep_stack", ())}
                if site["type"] != "plate":
                    found[name] = (
                        by_person(site, site["value"])[0, 0] if "account" in plates else site["value"]
                    )
            return {name: each for name, each in found.items() if name not in ("beliefs", "events")}

        return jax.device_get(
            compiled(jax.vmap(one), brief=True)(jax.random.split(jax.random.key(seed), draws))
        )

    def _trace(
        self, key: Any, predictives: Mapping[str, Any], value_of: Callable[[Any], Any]
    ) -> dict[str, Any]:
        nothing = jnp.zeros((len(self.batch.present), self.batch.persons))
        aside = [
            standing_aside(each, lambda name: predictives.get(name, nothing))
            for each in self.batch.components
        ]
        model = handlers.seed(handlers.substitute(self.model, substitute_fn=value_of), key)
        return handlers.trace(model).get_trace(replace(self.batch, components=tuple(aside)))

    def _trace_beliefs(self, seed: Any, shared: Arrays, own: Arrays, predictives: Arrays) -> Any:
        return self._trace(jax.random.key(seed), predictives, partial(_value_of, shared, own))["beliefs"][
            "value"
        ]


def _value_of(shared: Arrays, own: Arrays, site: dict[str, Any]) -> Any:
    name = site["name"]
    if site["type"] != "sample" or site["is_observed"]:
        return None
    if name in shared:
        return shared[name]
    if name not in own:
        raise InputError(f"The likelihood rests on the site {name}, which a fit does not keep.")
    if (account := site["infer"].get("account")) is None:
        return saved_or_drawn(site, own[name], own["is saved"])
    place = jnp.arange(len(account)) - jnp.searchsorted(account, account)
    return saved_or_drawn(site, own[name][account, :, place], own["is saved"][account])
