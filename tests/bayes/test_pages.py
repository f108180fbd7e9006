"""The examples in the two how-to pages run, and do what the pages say."""

import re
from pathlib import Path

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.errors import InputError
from housemates.inference.configuration import plan_fit
from matplotlib import pyplot

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return "\n".join(re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL))


# The fits are brief, and ArviZ 0.23 uses what pandas and Matplotlib have since deprecated.
@pytest.mark.filterwarnings(
    "ignore:Estimated shape parameter", "ignore:The inplace keyword", "ignore:Passing a dict or None"
)
def test_swap_a_prior(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("swap-a-prior.md", "python"), names)
    pyplot.close("all")
    fit = names["fit"]
    assert fit.priors["concentration"] == {"distribution": "Gamma", "concentration": 2, "rate": 20}
    assert "alpha" not in fit.scalars and fit.scalars["concentration"].std() > 0

    def purity(groups):
        return (groups["person"].transform(lambda own: own.mode()[0]) == names["events"]["person"]).mean()

    for each in names["fits"].values():
        made = names["events"].assign(found=each.assign()["person"]).groupby(["account", "found"])
        assert purity(made) > purity(names["events"].groupby("account")) + 0.05
        drawn = each.posterior["volume_mean"].mean(("chain", "draw"))
        assert np.median(np.abs(drawn - made["volume"].mean().to_numpy())) < 0.15
        assert each.posterior["part"].sizes["quarter"] == 4 and each.trace["part_strength"].std() > 0
    ranked = names["ranked"]
    assert ranked["elpd_diff"].abs().max() < 0.05 * ranked.filter(regex="^elpd(_loo)?$").abs().max().item()

    rounded = names["rounded"]
    hands = np.exp(2j * np.pi * rounded.log.time / 86400)
    hands = pd.Series(hands).groupby(rounded.labelling.persons(rounded.log)).mean().to_numpy()
    peaks = np.exp(1j * rounded.posterior["peak"]).mean(("chain", "draw")).to_numpy()
    assert np.median(np.abs(np.angle(peaks / hands))) < 0.3
    with pytest.raises(InputError, match=r"peak.*--method svi"):
        housemates.fit(names["events"], "round.py")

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
