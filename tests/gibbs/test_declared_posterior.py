"""The NumPyro declaration has the exact posterior to which the chain is held."""

from dataclasses import replace
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from housemates.data.building import Coded, build_log
from housemates.diagnostics.replicates import quick_draw
from housemates.inference.variational.compiling import compiled
from housemates.inference.variational.layout import Layout
from housemates.models import lda, shared_account
from housemates.models.persons.mixture import draw_persons, events
from numpyro import handlers


def test_partitions_summed_over_labellings_have_the_exact_posterior(problem):
    """The declaration's own prior draws integrate out all but the persons.

    Truncation to K persons changes the prior of n events by at most n · (γ / (1 + γ))^(K − 1), here 0.002.
    """
    tiny, persons, draws = problem(item=[0, 0, 2], time=[-0.5, -0.2, 0.9]), 11, 50_000
    partitions, numbers = tiny.all_persons(), vars(shared_account.Priors()).keys() & tiny.values.keys()
    priors = shared_account.Priors(**{name: tiny.values[name] for name in numbers})
    log = build_log({"account": Coded.numbered(np.zeros(3, np.int32)), "item": Coded.numbered(np.arange(3))})
    log = replace(log, item=np.array(tiny.item))
    observed = replace(shared_account.observe(log, None), time=np.array(tiny.time))
    batch = Layout.of(log, observed).batch(0, persons, tiny.topics)
    labellings = np.array(list(product(range(persons), repeat=3)))
    member = np.array([[tiny.canonical(labels) == each for each in partitions] for labels in labellings])

    def joint(seed):
        model = handlers.substitute(shared_account.model, substitute_fn=quick_draw)
        trace = handlers.trace(handlers.seed(model, jax.random.key(seed, impl="philox4x32"))).get_trace(
            batch, priors
        )
        beliefs = trace["beliefs"]["value"][np.arange(3), labellings]
        return jnp.exp(trace["events"]["fn"].log_factor) * beliefs.prod(1) @ member

    joints = compiled(lambda seeds: jax.lax.map(joint, seeds, batch_size=500), False)(np.arange(draws))
    joints = np.asarray(joints, float)
    found = joints.sum(0) / joints.sum()
    error = (joints - found * joints.sum(1, keepdims=True)).std(0) / joints.sum(1).mean() / np.sqrt(draws)
    bound = 3 * (priors.concentration / (1 + priors.concentration)) ** (persons - 1)
    exact = tiny.posterior(partitions, tiny.all_topics()).sum(1)
    assert error.max() < 0.005
    assert (np.abs(found - exact) < bound + 4 * error).all()


def test_linked_persons_are_drawn_jointly(surprise):
    link, weight = np.array([0, 0.8, 1, 0.5], np.float32), np.array([0.7, 0.3])
    log = build_log({"account": Coded.numbered(np.zeros(4, np.int32)), "item": Coded.numbered(np.arange(4))})
    batch = Layout.of(log, replace(lda.observe(log, None), link=link)).batch(0, 2, 1)

    def draw(seed):
        beliefs = handlers.trace(events).get_trace(batch, weight[None])["beliefs"]["value"]
        return draw_persons(jax.random.key(seed), batch, beliefs)[0]

    labels = np.array(list(product(range(2), repeat=4)))
    stays = np.diff(labels) == 0
    exact = weight[labels].prod(1) * np.where(stays, 1, 1 - link[1:]).prod(1)
    drawn = np.asarray(compiled(jax.vmap(draw), True)(np.arange(20_000)))
    assert surprise(drawn @ 2 ** np.arange(4)[::-1], exact / exact.sum()) < 7
