"""Persons' angles, such as a clock's peak, as SVI and NUTS can move them."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import Messenger

HIDDEN = "direction of "


class AsDirections(Messenger):
    """A person's circular site becomes the direction of a standard normal vector, weighed by its own prior.

    The density is the same. On the interval from −π to π, an angle could not pass from one end to the other.
    """

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        accounts = next((frame.size for frame in msg["cond_indep_stack"] if frame.name == "account"), None)
        if accounts is None:
            return
        if msg["name"].startswith(HIDDEN):  # as a cell's site is, it is its account's, and is not kept
            msg.update(cond_indep_stack=[], infer={"account": np.arange(accounts)})
        elif not msg["is_observed"] and msg["fn"].support is dist.constraints.circular:
            x, y = (numpyro.sample(f"{HIDDEN}{msg['name']} {axis}", dist.Normal()) for axis in "xy")
            angle = jnp.arctan2(jnp.asarray(y), jnp.asarray(x))
            numpyro.factor(f"{HIDDEN}{msg['name']} prior", msg["fn"].log_prob(angle) + math.log(2 * math.pi))
            for key in msg.keys() - {"name", "cond_indep_stack"}:
                del msg[key]
            msg.update(type="deterministic", value=angle)
