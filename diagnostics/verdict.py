"""The plain verdict on whether a fit converged."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..data.summary import counted
from ..inference.evaluation.agreement import Agreement, disputed_accounts
from ..inference.evaluation.convergence import (
    LEAST_DRAWS,
    LEAST_ESS,
    MOST_R_HAT,
    has_mixed,
    r_hat_text,
    summary,
)
from ..inference.fitted import Fitted

Grade = Literal["good", "fair", "poor", "unchecked"]

MOST_DRIFT = 2.0  # standard deviations that the log joint may move after warm-up
SETTLED_DRAWS = 40  # of a chain, below which drift cannot be told from noise
MOST_ELBO_GAIN = 0.01  # nats an event, over the last tenth of a run
MOST_ELBO_SPREAD = 0.05  # nats an event, between restarts
MOST_LOSS_GAIN = 0.005  # as a share of the loss, in the last epoch
NAMED = 5  # disputed accounts


@dataclass(frozen=True)
class Verdict:
    """A grade, a headline, the figures behind it, and what to do."""

    grade: Grade
    headline: str
    evidence: tuple[str, ...] = ()
    advice: str = ""
    disputed: tuple[Any, ...] = ()  # the ids of the accounts that runs read differently, the worst first

    @property
    def good(self) -> bool | None:
        """None where convergence does not apply or could not be checked."""
        return None if self.grade == "unchecked" else self.grade == "good"

    def __str__(self) -> str:
        return " ".join(filter(None, (self.headline, *self.evidence, self.advice)))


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
    found, posterior = judges[fit.method](fit), fit.person_posterior
    if posterior is None or not len(disputed := disputed_accounts(fit.log, posterior)):
        return found
    ids = fit.log.accounts.labels(disputed).tolist()
    named = ", ".join(map(str, ids[:NAMED])) + (f" and {len(ids) - NAMED:,} more" if len(ids) > NAMED else "")
    said = f"Runs differ on {counted(len(ids), 'account')}, whose probabilities are lower for it: {named}."
    return replace(found, evidence=(*found.evidence, said), disputed=tuple(ids))


def agreement(fit: Fitted) -> Agreement | None:
    """How far a fit's runs agree on who made each event. None with one run, or one person to an account."""
    chain_of, labels = fit.draws.chain, fit.draws.labels
    runs = [np.flatnonzero(chain_of == chain) for chain in range(chain_of.max() + 1)]
    return (
        Agreement.of(fit.log.account, [[labels[:, at] for at in each] for each in runs])
        if labels.any()
        else None
    )


def _of_chains(fit: Fitted) -> Verdict:
    table = summary(fit.scalars)
    if table.empty and any(np.shape(each)[-1] >= LEAST_DRAWS for each in fit.scalars.values()):
        return Verdict("unchecked", "No quantity ever changed, so there is no convergence to check.")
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
    sweeps = f"{fit.curves['sweep'].max() + 1:,.0f} sweeps" if "sweep" in fit.curves else None
    if has_mixed(table) and not apart:
        headline = f"Converged in {sweeps}." if sweeps else "Converged."
        return Verdict("good", headline, evidence, "" if chains > 1 else "--chains 2 would check it harder.")
    if sweeps and fit.settings.get("sweeps") is None:
        evidence = (f"It stopped at its budget of {sweeps}.", *evidence)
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
    if any(row[~np.isnan(row)][-1:].any() for row in fit.curves.get("moves", ())):
        headline = "Not converged: persons were still being opened or closed."
        return Verdict("poor", headline, evidence, "Raise --sweeps.")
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
