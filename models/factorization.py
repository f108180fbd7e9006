"""The network of the attention FM (Ueno and Sasano) and of BFM (Le, Lauw and Fang), in Flax."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..data.vocabulary import UNKNOWN


class Network(nn.Module):
    """Eq. 2 of Ueno and Sasano, the score of a candidate s for account u and the basket's items b:

        w0 + w_u + w_s + Σ w_b + ⟨e_s, u⟩ + ⟨e_s, a⟩ + ⟨u, a⟩ + Σ_{b<b'} ⟨e_b, e_b'⟩

    `a` is multi-head attention over the basket, with the candidate as the query. With no heads it is
    Σ e_b, which is BFM. An `UNKNOWN` account has a zero vector and bias; an empty basket has a = 0.
    """

    accounts: int
    items: int
    dimensions: int
    heads: int
    head_size: int

    def setup(self) -> None:
        small, zeros = nn.initializers.normal(0.05), nn.initializers.zeros
        accounts = max(self.accounts, 1)  # a log may have none, and JAX cannot index an empty table
        self.bias = self.param("bias", zeros, ())
        self.account_bias = self.param("account_bias", zeros, (accounts,))
        self.item_bias = self.param("item_bias", zeros, (self.items,))
        self.account_vectors = self.param("account_vectors", small, (accounts, self.dimensions))
        self.item_vectors = self.param("item_vectors", small, (self.items, self.dimensions))
        if self.heads:
            shape = (self.heads, self.dimensions, self.head_size)
            spread = nn.initializers.normal(self.dimensions**-0.5)
            self.to_query = self.param("to_query", spread, shape)
            self.to_key = self.param("to_key", spread, shape)
            self.to_value = self.param("to_value", spread, shape)
            # W^O starts as the transpose of W^V, so that `a` starts near the mean of the basket's vectors.
            self.to_output = self.param("to_output", lambda _: jnp.swapaxes(self.to_value, 1, 2))

    def __call__(
        self, account: jax.Array, basket: jax.Array, candidates: jax.Array | None = None
    ) -> jax.Array:
        """Scores [query, candidate] for `account` [query] and `basket` [query, slot], padded with `UNKNOWN`.

        `candidates` is [query, candidate], or None for the whole catalogue.
        """
        return self.packed(account[:, None], basket, (basket != UNKNOWN)[:, None], candidates)[:, 0]

    def packed(
        self, account: jax.Array, slots: jax.Array, holds: jax.Array, candidates: jax.Array | None = None
    ) -> jax.Array:
        """Scores [pack, query, candidate] for queries whose baskets draw on the same items.

        `account` is [pack, query], `slots` [pack, slot] has the items, and `holds` [pack, query, slot] says
        which are in each query's basket. Products of a slot and a candidate are made once for the pack,
        so that hiding each item of a basket in turn costs about as much as hiding one.
        """
        known, holds = account != UNKNOWN, holds.astype(jnp.float32)
        who = self.account_vectors[account] * known[..., None]
        held = self.item_vectors[slots]
        chosen = slice(None) if candidates is None else candidates
        offered = self.item_vectors[chosen]

        def with_candidates(vectors: jax.Array) -> jax.Array:
            return jnp.einsum("pxd,cd->pxc" if candidates is None else "pxd,pcd->pxc", vectors, offered)

        total = holds @ held
        own = self.item_bias[slots] - (held**2).sum(-1) / 2  # Σ_{b<b'} ⟨e_b, e_b'⟩ = (|Σ e|² − Σ |e|²) / 2
        shared = self.bias + self.account_bias[account] * known
        shared += (holds * own[:, None]).sum(-1) + (total**2).sum(-1) / 2
        score = shared[..., None] + self.item_bias[chosen][..., None, :]
        if not self.heads or not slots.shape[-1]:
            return score + with_candidates(who + total) + (who * total).sum(-1, keepdims=True)

        # Taking W^Q over to the keys and W^O into the values leaves each head two products with e_s:
        # ⟨e_s + u, a⟩ = Σ_heads Σ_b softmax_b(⟨e_s, key_b⟩) ⟨e_s + u, value_b⟩.
        score += with_candidates(who)
        in_use = holds.any(1)[..., None]
        for head in range(self.heads):
            keys = held @ self.to_key[head] @ self.to_query[head].T
            values = held @ self.to_value[head] @ self.to_output[head]
            logits = jnp.where(in_use, with_candidates(keys), -1e30)
            weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(1, keepdims=True)))
            to_account = holds * jnp.einsum("pqd,psd->pqs", who, values)
            weighted = holds @ (weights * with_candidates(values)) + to_account @ weights
            score += weighted / jnp.maximum(holds @ weights, 1e-18)
        return score
