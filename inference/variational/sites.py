"""Running a declaration with each latent site computed from arrays that a method owns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions.transforms import ComposeTransform
from numpyro.primitives import Messenger

from ...data.errors import InputError
from ...models.persons.batch import Batch
from ...models.persons.component import Hint
from ...models.persons.distributions import TINY, LogitBeta

UNIT_PRECISION = 100.0

Trace = dict[str, dict[str, Any]]
Drawn = tuple[Any, Any]  # a site's value, and its cost: what it takes from the bound or the log density


class Start(NamedTuple):
    """All that says who a minibatch's persons are, beside a method's own arrays."""

    hints: dict[str, Hint]  # of the accounts' own sites
    sizes: Any  # [account, person], in units
    person: Any  # [unit]
    known: Any  # [unit]: the same where it is anchored, and `UNKNOWN` elsewhere
    placed: Any  # [unit]: False for padding, and for a unit that has yet to choose its person

    def padded(self, shapes: Any) -> Self:
        """In the `shapes` of the other minibatches'."""
        return jax.tree.map(
            lambda each, shape: np.pad(each, [(0, gap) for gap in np.subtract(shape, each.shape)]),
            self,
            shapes,
        )


class Minibatch(NamedTuple):
    """What one step sees beside the priors."""

    data: Batch
    shared_hints: dict[str, Hint]
    start: Start
    account: Any  # [unit]: `UNKNOWN` for padding
    real: Any  # [account]: False for padding
    number: Any
    count: Any  # of minibatches in the log

    @property
    def batch(self) -> Batch:
        """What the model is given."""
        return replace(self.data, start=self.start.person, known=self.start.known, present=self.start.placed)

    @property
    def hints(self) -> dict[str, Hint]:
        return self.shared_hints | self.start.hints


class Key(NamedTuple):
    """The name of one of a method's arrays."""

    local: bool
    site: str
    role: str


Take = Callable[[Key, tuple[int, ...]], Any]


class Origin(NamedTuple):
    """Where a site with no hint starts: in the middle of its prior, with all that it depends on there too."""

    center: Any
    spread: Any  # in unconstrained space

    @classmethod
    def of(cls, prior: Any) -> Self:
        if isinstance(prior, dist.Independent | dist.ExpandedDistribution):
            return cls.of(prior.base_dist)
        if isinstance(prior, dist.TransformedDistribution):
            return cls(ComposeTransform(prior.transforms)(cls.of(prior.base_dist).center), 1.0)
        if prior.support is dist.constraints.real and hasattr(prior, "loc"):
            return cls(prior.loc, getattr(prior, "scale", 1.0))
        anywhere = prior.support.feasible_like(jnp.zeros(prior.shape()))
        try:
            return cls(
                jnp.where(prior.support(prior.mean).all() & jnp.isfinite(prior.mean), prior.mean, anywhere),
                1.0,
            )
        except NotImplementedError:
            return cls(anywhere, 1.0)


def origins(model: Callable[[], None]) -> dict[str, Origin]:
    found = {}

    def center(site: dict[str, Any]) -> Any:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        found[site["name"]] = Origin.of(site["fn"])
        return jnp.broadcast_to(found[site["name"]].center, site["fn"].shape())

    with handlers.block(), handlers.substitute(substitute_fn=center):
        model()
    return found


@dataclass(frozen=True)
class Latent:
    """One latent site, as a method sees it."""

    prior: Any  # before plates expanded it
    shape: tuple[int, ...]
    local: bool  # whether it belongs to the minibatch's accounts
    hint: Hint | None
    origin: Callable[[], Origin]
    units: Any  # a person's, for a site [account, person]; otherwise 1
    take: Callable[[str, tuple[int, ...]], Any]
    notes: dict[str, Any] = field(default_factory=dict)  # left on the traced site

    @property
    def narrow(self) -> Any:
        """The precision of a site with no hint. Too much costs only its log, and keeps gradients steady."""
        return UNIT_PRECISION * self.units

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
        value, weight = self.hint or Hint(None)
        if weight is None:
            value, weight = jnp.broadcast_to(self.origin().center, self.shape), self.narrow
        start = transform.inv(value)
        return jnp.where(jnp.isfinite(start), start, 0.0), weight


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


def by_person(site: dict[str, Any], value: Any) -> Any:
    """A value of a site in the account plate as [account, person, ...], with one person if it has none."""
    is_last = any((frame.name, frame.dim) == ("account", -1) for frame in site["cond_indep_stack"])
    return value[:, None] if is_last else value


class Computed(Messenger):
    """Gives each of a `model`'s latent sites the value that `compute` makes, and leaves the `cost` on it."""

    def __init__(
        self,
        model: Callable[[], None],
        compute: Callable[[Latent], Drawn],
        hints: dict[str, Hint],
        take: Take,
        sizes: Any = 1.0,
    ) -> None:
        super().__init__(model)
        self.origins = cache(partial(origins, model))
        self.compute, self.hints, self.take, self.sizes = compute, hints, take, sizes

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["is_observed"]:
            return
        name, prior, shape, local = msg["name"], prior_of(msg), msg["fn"].shape(), is_local(msg)
        if prior.is_discrete:
            raise InputError(
                f"The site {name} is discrete. Sum it out in the model, as persons and topics are."
            )
        if msg["scale"] is not None:
            raise InputError(f"The site {name} is scaled or subsampled. Only `events` and factors may be.")
        site = Latent(
            prior,
            shape,
            local,
            _fitting(self.hints.get(name), shape),
            lambda: self.origins()[name],
            self.sizes if shape == jnp.shape(self.sizes) and local else 1.0,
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
    total = account_costs(trace, minibatch).sum() - log_likelihood(trace)
    shared = [site for name, site in _samples(trace).items() if name != "events" and not is_local(site)]
    return minibatch.count * total + sum(_cost(site).sum() for site in shared)


def account_costs(trace: Trace, minibatch: Minibatch) -> Any:
    """[account]: the cost of each one's own sites."""
    total = jnp.zeros(len(minibatch.real))
    for site in filter(is_local, _samples(trace).values()):
        cost = _cost(site)
        by_row = cost.reshape(len(cost), -1).sum(1)
        total = total.at[site["infer"].get("account", slice(None))].add(by_row, mode="drop")
    return jnp.where(minibatch.real, total, 0)


def _samples(trace: Trace) -> Trace:
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def log_likelihood(trace: Trace) -> Any:
    return -_cost(trace["events"]).sum()


def _cost(site: dict[str, Any]) -> Any:
    if not site["is_observed"]:
        return site["cost"]
    return -site["fn"].log_prob(site["value"]) * (1.0 if site["scale"] is None else site["scale"])
