"""The examples in the two how-to pages run, and do what the pages say."""

import re
from pathlib import Path

import housemates
import numpy as np
import pytest
from housemates.data.errors import InputError
from housemates.inference.configuration import plan_fit

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return "\n".join(re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL))


def test_swap_a_prior(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("swap-a-prior.md", "python"), names)
    fit, mine = names["fit"], names["mine"]
    assert fit.priors["concentration"] == {"distribution": "Gamma", "concentration": 2, "rate": 20}
    assert "alpha" not in fit.scalars and fit.scalars["concentration"].std() > 0

    elbo = mine.curves["elbo"][0]
    assert np.isfinite(elbo).all() and elbo[-5:].mean() > elbo[:5].mean()
    with pytest.raises(InputError, match=r"time_mean.*--method svi"):
        housemates.fit(names["events"], "mine.py")
    mine.save("mine.nc")
    Path("mine.py").unlink()
    assert housemates.load("mine.nc").people().equals(mine.people())

    Path("priors.toml").write_text(blocks("swap-a-prior.md", "toml"))
    priors = plan_fit({"model": "shared-account"}, {"alpha": 0.2}, "priors.toml").priors
    assert (priors.alpha, priors.concentration.rate, priors.beta.scale) == (0.2, 20, 0.1)


def test_gibbs_or_variational():
    names = {}
    exec(blocks("gibbs-or-variational.md", "python"), names)
    gibbs, svi = (
        np.nanmean(names[each].curves["held_out"][:, -1]) / len(names[each].held_out)
        for each in ("gibbs", "svi")
    )
    assert svi == pytest.approx(gibbs, abs=0.2) and svi > -np.log(48)
    assert "ELBO" in str(names["svi"].verdict()) and len(names["comparison"].table) >= 2
