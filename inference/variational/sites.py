"""Running a declaration with each latent site computed from arrays that a method owns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.primitives import Messenger

from ...data.errors import InputError
from ...models.persons.batch import Batch
from ...models.persons.component import Hint
from ...models.persons.distributions import TINY, LogitBeta

Trace = dict[str, dict[str, Any]]
Drawn = tuple[Any, Any]  # a site's value, and its cost: what it takes from the bound or the log density


class Minibatch(NamedTuple):
    """What one step sees beside the priors."""

    batch: Batch
    hints: dict[str, Hint]
    real: Any  # [account]: False for padding
    number: Any
    count: Any  # of minibatches in the log


class Key(NamedTuple):
    """The name of one of a method's arrays."""

    local: bool
    site: str
    role: str


Take = Callable[[Key, tuple[int, ...]], Any]


@dataclass(frozen=True)
class Latent:
    """One latent site, as a method sees it."""

    prior: Any  # before plates expanded it
    shape: tuple[int, ...]
    hint: Hint | None
    take: Callable[[str, tuple[int, ...]], Any]
    notes: dict[str, Any] = field(default_factory=dict)  # left on the traced site

    def offset(self, role: str) -> Any:
        return self.take(role, self.shape)

    def as_dirichlet(self, usual_weight: float) -> tuple[Any, Any]:
        """A Beta's concentrations and its hint's counts, each [..., 2]."""
        share, weight = self.hint or Hint(jnp.array(0.5), usual_weight)
        concentration = jnp.broadcast_arrays(self.prior.concentration1, self.prior.concentration0)
        return jnp.stack(concentration, axis=-1), jnp.stack([share * weight, (1 - share) * weight], axis=-1)

    def from_logs(self, logs: Any) -> Any:
        """A Beta's value, from the logs [..., 2] of two Gammas."""
        logit = logs[..., 0] - logs[..., 1]
        return logit if isinstance(self.prior, LogitBeta) else jax.nn.sigmoid(logit).clip(TINY, 1 - 1e-7)

    def free_start(self, transform: Any) -> tuple[Any, Any]:
        """The hint in unconstrained space, and its precision there. One outside the support is dropped."""
        if self.hint is None or self.hint.weight is None:
            return 0.0, 3.0
        start = transform.inv(self.hint.value)
        return jnp.where(jnp.isfinite(start), start, 0.0), self.hint.weight


def prior_of(site: dict[str, Any]) -> Any:
    """A site's distribution, before its plates expanded it."""
    prior = site["fn"]
    while isinstance(prior, dist.ExpandedDistribution):
        prior = prior.base_dist
    return prior


def is_local(site: dict[str, Any]) -> bool:
    """Whether a site belongs to the minibatch's accounts."""
    in_plate = any(frame.name == "account" for frame in site["cond_indep_stack"])
    return in_plate or "account" in site["infer"]


class Computed(Messenger):
    """Gives each latent site the value that `compute` makes, and leaves the `cost` on the site."""

    def __init__(self, compute: Callable[[Latent], Drawn], hints: dict[str, Hint], take: Take) -> None:
        super().__init__()
        self.compute, self.hints, self.take = compute, hints, take

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["is_observed"]:
            return
        name, prior, shape, local = msg["name"], prior_of(msg), msg["fn"].shape(), is_local(msg)
        if prior.is_discrete:
            raise InputError(
                f"The site {name} is discrete. Sum it out in the model, as persons and topics are."
            )
        site = Latent(
            prior,
            shape,
            _fitting(self.hints.get(name), shape),
            lambda role, shape: self.take(Key(local, name, role), shape),
        )
        msg["value"], msg["cost"] = self.compute(site)
        msg.update(site.notes)


def _fitting(hint: Hint | None, shape: tuple[int, ...]) -> Hint | None:
    """A hint with zeros for the padding; or none, if an edited model has changed the site's shape."""
    given = () if hint is None else jnp.shape(hint.value)
    if hint is None or len(given) != len(shape) or given[1:] != shape[1:] or given > shape:
        return None
    gaps = [(0, wanted - size) for wanted, size in zip(shape, given, strict=True)]
    return Hint(*(each if each is None or given == shape else jnp.pad(each, gaps) for each in hint))


def array_shapes(run: Callable[[Take], Any]) -> dict[Key, tuple[int, ...]]:
    """The arrays that `run` takes. Nothing is computed."""
    shapes: dict[Key, tuple[int, ...]] = {}

    def note(key: Key, shape: tuple[int, ...]) -> Any:
        shapes[key] = shape
        return jnp.full(shape, 0.5)

    def dry_run() -> None:
        with handlers.block():
            run(note)

    jax.eval_shape(dry_run)
    return shapes


def total_cost(trace: Trace, minibatch: Minibatch) -> Any:
    """The cost of all sites over the whole log, estimated from one minibatch."""
    total = 0.0
    for site in trace.values():
        if site["type"] != "sample":
            continue
        cost = -site["fn"].log_prob(site["value"]) if site["is_observed"] else site["cost"]
        if is_local(site):
            real = jnp.append(minibatch.real, False)[site["infer"].get("account", slice(-1))]
            cost = minibatch.count * jnp.where(real, cost.reshape(len(cost), -1).sum(1), 0)
        elif site["name"] == "events":
            cost = minibatch.count * cost
        total += cost.sum()
    return total
