"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

Parameters and a log are drawn from the shared-account model's declaration, and the log is fitted under the
same priors. If the fit is the posterior, the true value's rank among its draws is uniform.
"""

from collections import defaultdict
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from tqdm import tqdm

from ..data.building import Coded, build_log
from ..data.errors import InputError
from ..data.events import EventLog
from ..diagnostics.plots.style import GREY, colour, legend, panels, styled
from ..diagnostics.replicates import Replicate
from ..diagnostics.replicates import replicates as simulated
from ..inference.draws import Draw
from ..inference.job import Job
from ..inference.methods import METHODS
from ..inference.parameters import person_parameters
from ..inference.runtime import exclusive_runtime
from ..models.catalog import method_of, resolve
from ..models.persons.evidence import Evidence, Observed
from ..models.persons.gaussian import Period
from ..models.persons.groups import numbered
from ..models.persons.seating import Seating
from ..models.persons.tastes import Tastes
from ..models.priors import build
from .person_studies import Study

shared_account = resolve("models.shared_account")
DRAWS, BINS = 19, 10  # ranks run from 0 to 19, and 1 to 18 are the central 90%
ITEMS, TOPICS = 6, 2
# Time is in days. Standardising by each simulated log would change the prior.
EVIDENCE = Evidence((Seating(), Period(scale=86400.0), Tastes(topics=TOPICS)))
# Narrower than the defaults, under which most simulated logs would be degenerate.
PRIORS = {
    "concentration": "Gamma(3, 5)",
    "alpha": "LogNormal(-0.7, 0.5)",
    "beta": "LogNormal(-0.7, 0.5)",
    "time_strength": "LogNormal(-2, 0.5)",
    "time_dof": "LogNormal(1.6, 0.3)",
    "time_spread": "LogNormal(-0.5, 0.5)",
}
Ranks = dict[str, np.ndarray]  # [replicate, account], or [replicate, 1] for a hyperparameter


def simulation_study(
    *,
    methods: Sequence[str] = ("gibbs", "svi"),
    replicates: int = 100,
    sweeps: int = 400,
    priors: dict[str, Any] | None = None,
    seed: int = 0,
    progress: bool = False,
    accounts: int = 6,
    events: int = 8,
) -> Study:
    """For each method and quantity, whether its ranks are uniform and how often its 90% interval holds."""
    if replicates < 3 or sweeps < 4 * DRAWS or min(accounts, events) < 1 or accounts * events < ITEMS:
        raise InputError(
            f"Calibration needs at least 3 replicates, {4 * DRAWS} sweeps and {ITEMS} events a log."
        )
    declared = build(shared_account.Priors(), PRIORS | (priors or {}))
    ranks = {
        method: ranks_of(method, declared, replicates, sweeps, accounts, events, seed=seed, progress=progress)
        for method in methods
    }
    table = pd.DataFrame(
        {
            "method": method,
            "quantity": name,
            "ranks": each.size,
            "coverage": coverage(each),
            "p_uniform": uniformity(each),
        }
        for method, by_name in ranks.items()
        for name, each in by_name.items()
    )
    summary = " ".join(
        f"{method}: 90% intervals held the truth {rows['coverage'].min():.0%} to "
        f"{rows['coverage'].max():.0%} of the time, and the least of {len(rows)} p-values for uniform ranks "
        f"is {rows['p_uniform'].min():.2g}."
        for method, rows in table.groupby("method", sort=False)
    )
    return Study(table, _histograms(ranks), summary)


@exclusive_runtime()
def ranks_of(
    method: str,
    priors: Any,
    replicates: int,
    sweeps: int,
    accounts: int,
    events: int,
    *,
    fitted_priors: Any = None,
    seed: int = 0,
    progress: bool = False,
) -> Ranks:
    """Each quantity's ranks, with ties broken by lot. `fitted_priors` make the fit wrong on purpose."""
    sample, module, rng = (
        resolve(METHODS[method_of("shared-account", method)].function),
        _in_days(),
        np.random.default_rng(seed),
    )
    settings = shared_account.Settings(
        topics=TOPICS, sweeps=sweeps, chains=1, keep_draws=DRAWS, lanes=1, truncation=12
    )
    index = np.arange(accounts * events, dtype=np.int32)
    like = build_log(
        {
            "account": Coded.numbered(index // events),
            "item": Coded.numbered(index % ITEMS),
            "time": 1.0 * index,
        }
    )
    learned = [
        name for name, each in priors.by_name().items() if each is not None and not isinstance(each, float)
    ]
    ranks = defaultdict(list)
    runs = simulated(shared_account.model, priors, EVIDENCE, like, replicates, seed, persons=24)
    for run in tqdm(runs, method, replicates, unit="log", disable=not progress):
        log, observed = run.log, EVIDENCE.observe(run.log)
        (draws,) = sample(Job(log, module, settings, fitted_priors or priors, int(rng.integers(2**31)))).draws
        truth = _quantities(log, observed, _true_draw(run), learned, rng)
        found = [_quantities(log, observed, draw, learned, rng) for draw in draws]
        for name, value in truth.items():
            values = np.array([each[name] for each in found])
            ranks[name].append((values < value).sum(0) + rng.integers((values == value).sum(0) + 1))
    return {name: np.array(each) for name, each in ranks.items()}


def coverage(ranks: np.ndarray) -> float:
    return float(np.mean((ranks > 0) & (ranks < DRAWS)))


def uniformity(ranks: np.ndarray) -> float:
    """The p-value of Hotelling's test that ranks [replicate, account] have the uniform mean and variance.

    Accounts of one log share its parameters, so each replicate counts once. Their moments are taken to vary
    at least as those of independent ranks do, or ranks that never varied would pass.
    """
    count, accounts = ranks.shape
    centred = np.arange(DRAWS + 1) - DRAWS / 2
    scores = stats.zscore(np.column_stack([centred, centred**2]))  # of each rank; uncorrelated, by symmetry
    moments = np.asarray(scores)[ranks].sum(axis=1) / np.sqrt(accounts)
    variances, directions = np.linalg.eigh(np.cov(moments.T))
    squared = count * np.sum((moments.mean(axis=0) @ directions) ** 2 / np.maximum(variances, 1))
    return float(stats.f.sf(squared * (count - 2) / (2 * count - 2), 2, count - 2))


def _binned(ranks: np.ndarray) -> np.ndarray:
    return np.bincount(ranks.ravel() * BINS // (DRAWS + 1), minlength=BINS)


def _in_days() -> ModuleType:
    module = ModuleType("shared_account_in_days")
    vars(module).update(model=shared_account.model, evidence=lambda log, settings: EVIDENCE)
    return module


def _true_draw(run: Replicate) -> Draw:
    assert run.log.person is not None
    person, account = numbered(run.log.account, run.log.person)
    place = np.zeros(len(account), int)
    place[person] = run.log.person
    own = {
        name: run.sites[name][account, place]
        for name in ("weight", "topic_weights", "time_mean", "time_scale")
    }
    return Draw(
        person,
        account,
        own.pop("weight"),
        own.pop("topic_weights"),
        run.sites["topic_items"],
        run.sites,
        sites=own,
    )


def _quantities(
    log: EventLog, observed: Observed, draw: Draw, learned: list[str], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """What does not depend on labels. The first person is the one who made an account's earliest event."""
    persons = {
        name: each.values for name, each in person_parameters(log, EVIDENCE, observed, draw, rng).items()
    }
    first = draw.event_person[log.starts[:-1]]
    return {name: np.atleast_1d(draw.hyperparameters[name]) for name in learned} | {
        "persons": np.bincount(draw.person_account),
        "first person's events": np.bincount(draw.event_person)[first],
        "first person's time_mean": persons["time_mean"][first],
        "first person's time_scale": persons["time_scale"][first],
        "first person's top topic weight": persons["topic_weights"][first].max(axis=1),
    }


@styled()
def _histograms(ranks: dict[str, Ranks]) -> Figure:
    names = list(next(iter(ranks.values())))
    made, axes = panels(len(names), 3, 1.5)
    for name, each in zip(names, axes, strict=True):
        size = next(iter(ranks.values()))[name].size
        band = np.array(stats.binom.interval(0.99, size, 1 / BINS)) / size
        each.axhspan(
            *band, color=GREY, alpha=0.25, linewidth=0, label="99% range of independent uniform ranks"
        )
        for number, (method, by_name) in enumerate(ranks.items()):
            each.stairs(
                _binned(by_name[name]) / size,
                np.linspace(0, 1, BINS + 1),
                baseline=None,
                color=colour(number),
                label=method,
            )
        each.set(title=name, ylim=(0, None))
    made.supxlabel("Rank of the true value among the draws")
    made.supylabel("Share of ranks")
    legend(made, axes[0])
    return made
