"""Logs simulated by a model's declaration, for predictive checks and simulation-based calibration."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions.transforms import ComposeTransform

from ..data.building import sort_order
from ..data.events import EventLog
from ..inference.variational.compiling import compiled
from ..inference.variational.layout import Layout
from ..inference.variational.sites import prior_of
from ..models.persons.batch import Batch, Cells
from ..models.persons.gamma import log_gamma_sample
from ..models.persons.observed import Calendar, topic_count

PERSONS = 12  # the truncation
ATOMS = 256  # items that an account's persons may return to


def simulations(
    module: ModuleType,
    priors: Any,
    settings: Any,
    log: EventLog,
    draws: int,
    seed: int,
    given: Mapping[str, np.ndarray] | None = None,
    turns: Sequence[bool] = (True,),
) -> Iterator[dict[str, np.ndarray]]:
    """The value of every site in each of `draws` runs of the model, on accounts shaped like `log`'s.

    Sites named `event_...` follow the log's order, and an account's sites its codes. `given` holds values
    [draw, ...] for some of the shared sites. Each draw is run once for each of `turns`, which say whether to
    use those values. So the prior's runs and the posterior's share one compiled program.
    """
    layout, rng = Layout.of(log, module.observe(log, settings)), np.random.default_rng(seed)
    persons = (settings.truncation or PERSONS) if hasattr(priors, "concentration") else 1
    batch = replace(layout.batch(0, persons, topic_count(log, settings.topics)), values={})
    if layout.observed.popularity is not None:
        batch = replace(batch, cells=_open_cells(batch, layout.observed.popularity, rng))

    def simulate(seed: int, pinned: dict[str, Any], is_pinned: Any, batch: Batch) -> list[dict[str, Any]]:
        drawn = handlers.substitute(module.model, substitute_fn=partial(_pinned_or_drawn, pinned, is_pinned))
        model = handlers.seed(drawn, jax.random.key(seed, impl="philox4x32"))
        kinds: list[dict[str, Any]] = [{}, {}, {}]
        for name, site in handlers.trace(model).get_trace(batch, priors).items():
            local = name == "weight" or any(
                each.name == "account" for each in site.get("cond_indep_stack", ())
            )
            if site["type"] != "plate":
                kinds[2 if name.startswith("event_") else int(local)][name] = site["value"]
        return kinds

    run = compiled(simulate, brief=len(log) * draws < 100_000)
    for draw in range(draws):
        pinned = {name: each[draw] for name, each in (given or {}).items()}
        run_seed = rng.integers(2**31, dtype=np.int32)
        for is_pinned in turns:
            shared, of_accounts, of_events = jax.device_get(run(run_seed, pinned, is_pinned, batch))
            shared |= {name: layout.by_account(each[None]) for name, each in of_accounts.items()}
            yield shared | {name: layout.by_event(each[None]) for name, each in of_events.items()}


def _pinned_or_drawn(pinned: dict[str, Any], is_pinned: Any, site: dict[str, Any]) -> Any:
    if site["name"] not in pinned:
        return quick_draw(site)
    value = jnp.asarray(pinned[site["name"]], float)
    if site["type"] != "sample":
        return jnp.where(is_pinned, value, site["value"])

    def draw(key: Any) -> jax.Array:
        with handlers.seed(rng_seed=key):
            drawn = quick_draw(site)
        return jnp.asarray(site["fn"].sample(key) if drawn is None else drawn, float)

    # A branch, since drawing the topics of a large catalogue takes longer than all the rest.
    return jax.lax.cond(
        is_pinned, lambda _: jnp.broadcast_to(value, site["fn"].shape()), draw, numpyro.prng_key()
    )


def log_of(sites: Mapping[str, np.ndarray], like: EventLog, calendar: Calendar | None) -> EventLog:
    """One simulation as a log with its true persons. Without a `calendar` it has no times."""
    time = None if calendar is None else calendar.center + calendar.scale * sites["event_time"].astype(float)
    item, person = sites["event_item"].astype(np.int32), sites["event_person"].astype(np.int32)
    log = replace(like, item=item, person=person, time=time, persons=None)
    return log if time is None else log.take(sort_order([log.account, time]))


def quick_draw(site: dict[str, Any]) -> Any:
    """A draw of a Dirichlet, Beta or Gamma site, whose own sampler takes XLA seconds to compile."""
    if site["type"] != "sample":
        return None
    prior, shape = prior_of(site), site["fn"].shape()
    if isinstance(prior, dist.Dirichlet):
        return jax.nn.softmax(log_gamma_sample(numpyro.prng_key(), prior.concentration, shape))
    if isinstance(prior, dist.Beta):
        yes, no = (
            log_gamma_sample(numpyro.prng_key(), each, shape)
            for each in (prior.concentration1, prior.concentration0)
        )
        return jax.nn.sigmoid(yes - no)
    gamma: Any = prior.base_dist if isinstance(prior, dist.TransformedDistribution) else prior
    if not isinstance(gamma, dist.Gamma):
        return None
    value = jnp.exp(
        jnp.maximum(log_gamma_sample(numpyro.prng_key(), gamma.concentration, shape), -60)
    ) / jnp.asarray(gamma.rate)
    return value if gamma is prior else ComposeTransform(prior.transforms)(value)


def _open_cells(batch: Batch, popularity: np.ndarray, rng: np.random.Generator) -> Cells:
    """Cells for persons whose items are still to be drawn: every item, or `ATOMS` drawn by popularity."""
    if len(popularity) <= ATOMS:
        item, base = np.tile(np.arange(len(popularity)), batch.accounts), np.tile(popularity, batch.accounts)
    else:
        item = rng.choice(len(popularity), batch.accounts * ATOMS, p=popularity)
        base = np.full(len(item), 1 / ATOMS)
    return Cells(np.arange(batch.accounts).repeat(len(item) // batch.accounts), item, base, None)
