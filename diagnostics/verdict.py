"""The plain verdict on whether a fit converged."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from ..inference.evaluation.convergence import LEAST_DRAWS, r_hat_text, summary
from ..inference.evaluation.persons import matched
from ..inference.fitted import Fitted

Grade = Literal["good", "fair", "poor", "unchecked"]

MOST_R_HAT = 1.05
LEAST_ESS = 100
MOST_DRIFT = 2.0  # standard deviations that the log joint may move after warm-up
SETTLED_DRAWS = 40  # of a chain, below which drift cannot be told from noise
MOST_DISAGREEMENT = 0.05  # of events, between runs, beyond that between draws of one run
MOST_ELBO_GAIN = 0.01  # nats an event, over the last tenth of a run
MOST_ELBO_SPREAD = 0.05  # nats an event, between restarts
MOST_LOSS_GAIN = 0.005  # as a share of the loss, in the last epoch
EVENTS_COMPARED = 100_000


@dataclass(frozen=True)
class Verdict:
    """A grade, a headline, the figures behind it, and what to do."""

    grade: Grade
    headline: str
    evidence: tuple[str, ...] = ()
    advice: str = ""

    @property
    def good(self) -> bool | None:
        """None where convergence does not apply or could not be checked."""
        return None if self.grade == "unchecked" else self.grade == "good"

    def __str__(self) -> str:
        return " ".join(filter(None, (self.headline, *self.evidence, self.advice)))


@dataclass(frozen=True)
class Agreement:
    """The share of events on whose person two draws agree, after the best matching of labels."""

    between: float  # draws of different runs
    within: float  # a run's first and last draws, which differ by the posterior's own spread

    @property
    def close(self) -> bool:
        return self.within - self.between <= MOST_DISAGREEMENT

    def __str__(self) -> str:
        return (
            f"Draws from different runs agree on who made {self.between:.0%} of events, "
            f"and draws from one run on {self.within:.0%}."
        )


def verdict(fit: Fitted) -> Verdict:
    """Judge a fit by the evidence that suits its method."""
    judges = {
        "gibbs": _of_chains,
        "nuts": _of_chains,
        "svi": _of_elbo,
        "em": _of_ascent,
        "gradient": _of_loss,
    }
    if fit.method not in judges:
        return Verdict("unchecked", "Solved directly, so there is no convergence to check.")
    return judges[fit.method](fit)


def agreement(fit: Fitted) -> Agreement | None:
    """How far a fit's runs agree on who made each event. None with one run, or one person to an account."""
    chain_of, labels = fit.draws.chain, fit.draws.labels[:EVENTS_COMPARED].astype(int)
    if chain_of.max() == 0 or not labels.any():
        return None
    account = fit.log.account[:EVENTS_COMPARED]
    ends = [np.flatnonzero(chain_of == chain)[[0, -1]] for chain in range(min(chain_of.max() + 1, 4))]

    def share(first: int, second: int) -> float:
        return float(matched(account, labels[:, first], labels[:, second]).mean())

    between = [share(one[-1], other[-1]) for one, other in combinations(ends, 2)]
    return Agreement(float(np.mean(between)), float(np.mean([share(*each) for each in ends])))


def _of_chains(fit: Fitted) -> Verdict:
    table = summary(fit.scalars)
    if table.empty:
        advice = "Raise --sweeps."
        return Verdict(
            "unchecked", f"Convergence cannot be judged from under {LEAST_DRAWS} draws.", (), advice
        )
    chains, draws = next(iter(fit.scalars.values())).shape
    r_hat, size = table["r_hat"].fillna(np.inf), table["ess_bulk"].fillna(0)
    agreed = agreement(fit)
    runs = f"{chains} chains" if chains > 1 else "the halves of one chain"
    evidence = (
        f"The largest R-hat is {r_hat_text(max(r_hat))} ({r_hat.idxmax()}), and the smallest effective "
        f"sample size {size.min():.0f} ({size.idxmin()}), over {runs}.",
        *([str(agreed)] if agreed else []),
    )
    if diverged := int(np.sum(fit.scalars.get("diverging", 0))):
        headline = f"Not converged: {diverged} of the transitions diverged."
        return Verdict("poor", headline, evidence, "Use --method gibbs, or tighter priors.")
    apart = agreed is not None and not agreed.close
    if max(r_hat) <= MOST_R_HAT and min(size) >= LEAST_ESS and not apart:
        return Verdict(
            "good", "Converged.", evidence, "" if chains > 1 else "--chains 2 would check it harder."
        )
    if draws < SETTLED_DRAWS:
        headline = f"Not converged: {draws} draws after warm-up are too few to show that a chain has settled."
        return Verdict("poor", headline, evidence, "Raise --sweeps.")
    if abs(drift := _drift(fit.scalars.get("log_joint"))) > MOST_DRIFT:
        headline = (
            f"Not converged: the log joint was still {'rising' if drift > 0 else 'falling'} after warm-up."
        )
        return Verdict("poor", headline, evidence, "Raise --sweeps.")
    if apart:
        headline = "Not converged: the chains found different persons."
        return Verdict(
            "poor", headline, evidence, "Raise --sweeps, and treat the persons as one reading of several."
        )
    headline = f"Settled, but short of R-hat {MOST_R_HAT} and an effective sample size of {LEAST_ESS}."
    advice = "Lists and persons are usable, but intervals are rough. More --sweeps or --chains would help."
    return Verdict("fair", headline, evidence, advice)


def _drift(draws: np.ndarray | None) -> float:
    """The rise from the first quarter to the last, in standard deviations of the second half."""
    if draws is None:
        return 0.0
    quarter = draws.shape[1] // 4
    rise = draws[:, -quarter:].mean() - draws[:, :quarter].mean()
    return float(rise / max(draws[:, 2 * quarter :].std(axis=1).mean(), 1e-12))


def _ends(curves: np.ndarray) -> tuple[np.ndarray, float]:
    """Each run's mean over its last tenth, and the most that any gained on the tenth before."""
    last, before = [], []
    for curve in np.atleast_2d(curves):
        values = curve[~np.isnan(curve)]
        tenth = max(len(values) // 10, 1)
        last.append(values[-tenth:].mean())
        before.append(values[-2 * tenth : -tenth].mean() if len(values) > 1 else -np.inf)
    return np.array(last), float(np.max(np.subtract(last, before)))


def _of_elbo(fit: Fitted) -> Verdict:
    last, gain = _ends(fit.curves["elbo"] / len(fit.log))
    evidence = (f"The ELBO changed by {gain:+.4f} an event over the last tenth of the run.",)
    if not gain <= MOST_ELBO_GAIN:
        return Verdict("poor", "Not converged: the ELBO was still rising.", evidence, "Raise --sweeps.")
    caution = "Variational intervals tend to be too narrow."
    if len(last) == 1:
        headline = "The ELBO has levelled off, but one run cannot show that this is the best optimum."
        return Verdict("fair", headline, evidence, f"--chains 2 compares restarts. {caution}")
    agreed = agreement(fit)
    evidence += (
        f"{len(last)} restarts ended within {np.ptp(last):.3f} an event.",
        *([str(agreed)] if agreed else []),
    )
    if np.ptp(last) > MOST_ELBO_SPREAD or (agreed and not agreed.close):
        headline = "The ELBO has levelled off, but the restarts found different optima."
        return Verdict(
            "fair", headline, evidence, "Predictions average over them. Check with --method gibbs."
        )
    return Verdict("good", "Converged.", evidence, caution)


def _of_ascent(fit: Fitted) -> Verdict:
    gain = _ends(fit.curves["log_joint"] / len(fit.log))[1]
    evidence = (f"The log joint changed by {gain:+.4f} an event over the last tenth of the run.",)
    if not gain <= MOST_ELBO_GAIN:
        return Verdict("poor", "Not converged: the log joint was still rising.", evidence, "Raise --sweeps.")
    return Verdict(
        "good", "Converged to a local optimum.", evidence, "A point estimate carries no uncertainty."
    )


def _of_loss(fit: Fitted) -> Verdict:
    validated = "validation_loss" in fit.curves
    name, loss = (
        ("validation loss", fit.curves["validation_loss"]) if validated else ("loss", fit.curves.get("loss"))
    )
    if loss is None or len(loss) < 2:
        return Verdict("unchecked", "Training was too short, or had too few baskets, to judge.")
    best = int(np.argmin(loss))
    evidence = (f"The {name} began at {loss[0]:.3f}. Its least was {loss[best]:.3f}, at epoch {best + 1}.",)
    if best == len(loss) - 1 and loss[-2] - loss[-1] > MOST_LOSS_GAIN * abs(loss[-1]):
        return Verdict(
            "fair", f"Stopped while the {name} was still falling.", evidence, "More `epochs` may help."
        )
    if not validated:
        return Verdict(
            "fair", "The loss has levelled off.", evidence, "No baskets were kept to check for overfitting."
        )
    return Verdict("good", "Trained until the validation loss levelled off.", evidence)
