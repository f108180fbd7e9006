"""The table of methods. It names their code without importing it."""

from typing import NamedTuple

from ..models.catalog import traits_of


class Method(NamedTuple):
    function: str  # takes a `Job`; returns a `Sample` for a model of persons, and else an `Outcome`
    distributed: bool = False  # whether several processes can share a fit
    checkpoints: bool = False


METHODS = {
    "gibbs": Method("inference.gibbs.run:sample", distributed=True, checkpoints=True),
    "svi": Method("inference.variational.svi:sample", distributed=True, checkpoints=True),
    "nuts": Method("inference.variational.nuts:sample"),
    "em": Method("inference.expectation:sample"),
    "blend": Method("inference.training.basket:train", checkpoints=True),
    "factorization": Method("inference.training.factorization:train", distributed=True, checkpoints=True),
    "direct": Method("inference.job:solve"),
}


def method_for(model: str, method: str) -> Method:
    """What fits `model` by `method`. A model that is fitted by gradients names its own trainer."""
    return METHODS[traits_of(model).trainer or method]
