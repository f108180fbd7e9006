"""Answers and checks follow an edited model's own likelihood, or are refused by name.

The posteriors are planted, so each answer can be held against the formula that the edit states.
"""

import pickle
from dataclasses import replace
from pathlib import Path
from textwrap import indent

import housemates
import numpy as np
import pytest
from housemates.data.asking import one_query
from housemates.data.errors import InputError
from housemates.diagnostics.comparison import named_fits
from housemates.diagnostics.predictive import why_not_checked
from housemates.inference.configuration import plan_fit
from housemates.inference.gibbs import run as gibbs
from housemates.inference.own_model import declaration_of
from housemates.models import household, shared_account
from housemates.models.persons.evidence import Evidence
from housemates.models.persons.groups import owners
from scipy import stats
from scipy.special import log_softmax

IMPORTS = "import jax.numpy as jnp\nimport numpyro\nfrom housemates.models.kit import Nonconjugate\n"
ALL = "    events(batch, *(component.sites(batch, priors) for component in batch.components))\n"
OTHERS = "(each.sites(batch, priors) for each in batch.components if each.name != 'hour')"
CLOCK = """\
with batch.each_person():
    peak = numpyro.sample("peak", dist.VonMises(0.0, 0.01))
    focus = numpyro.sample("focus", dist.LogNormal(5.0, 0.1))
hour = batch.column("hour")
angle = hour.value * jnp.pi / 12
clock = batch.observe("hour", dist.VonMises(peak[hour.account], focus[hour.account]), angle)
"""
CLASS = f"""
@dataclass(frozen=True)
class Clock(BASE):
    def sites(self, batch, priors):
{indent(CLOCK, " " * 8)}        return clock
"""
IN_MODEL = {ALL: indent(CLOCK, "    ") + f"    events(batch, clock, *{OTHERS})\n"}
CLOCKS = {
    "in the function": IN_MODEL,
    "of Hour": {"Hour(power": "Clock(power", ALL: ALL + CLASS.replace("BASE", "Hour")},
    "nonconjugate": {"Hour(power": "Clock('hour', power", ALL: ALL + CLASS.replace("BASE", "Nonconjugate")},
}
BY_CELL = {
    ALL: f"""\
    table = batch.tables["hour"][0]
    mass = jnp.exp(batch.sample_cells("pull", table, dist.Normal()))
    logs = jnp.log(mass / batch.account_totals(table, mass))[table.cell]
    events(batch, batch.by_unit(table, table.amounts[0, :, None] * logs), *{OTHERS})
"""
}
NOISE = {"time, item)": "time, jnp.logaddexp(item, -jnp.log(batch.items)) - jnp.log(2))"}


@pytest.fixture(scope="module")
def stock(plant, small_log):
    """One draw of each model, on a log with a numeric column."""
    log = replace(small_log, numbers={"volume": np.arange(len(small_log)) % 5.0})
    return {module: plant(log, 1, 1, 0, module is household) for module in (household, shared_account)}


@pytest.fixture
def edited(stock, tmp_path):
    def make(module, edits, name="mine.py", **sites):
        """The planted fit, as if it were of a copy of `module`'s file, whose persons have `sites` too."""
        source, fit = IMPORTS + Path(module.__file__).read_text("utf-8"), stock[module]
        for old, new in edits.items():
            assert source.count(old) == 1
            source = source.replace(old, new)
        (tmp_path / name).write_text(source, "utf-8")
        plan = plan_fit({"model": tmp_path / name, "method": "svi", **fit.settings})
        evidence = plan.module.evidence(fit.log, plan.settings)
        draws = replace(
            fit.draws,
            sites={
                key: np.resize(each, (len(fit.draws.weight), *np.shape(each)[1:]))
                for key, each in sites.items()
            },
        )
        posterior = replace(fit.person_posterior, evidence=evidence, draws=draws)
        return replace(fit, model_file=name, priors=plan.described_priors, person_posterior=posterior)

    return make


def log_odds(fit, at="2024-07-01 12:00", items=(), **cues):
    """Of the persons of the fullest account against its first, and their rows."""
    account = fit.log.accounts.ids[fit.draws.sizes.argmax()]
    weighed = fit.person_scorer.candidates.weigh(one_query(fit.log, account, at, items, cues=cues).queries)
    known = weighed.row < len(fit.draws.weight)
    assert known.sum() > 1
    return np.log(weighed.weight[known] / weighed.weight[0]), weighed.row[known]


def without(fit, name):
    kept = tuple(each for each in fit.evidence.components if each.name != name)
    evidence = Evidence(kept, fit.evidence.sittings, fit.evidence.ties)
    return replace(fit, person_posterior=replace(fit.person_posterior, evidence=evidence))


@pytest.mark.parametrize("way", CLOCKS)
def test_queries_and_the_posterior_follow_a_von_mises_clock(way, edited, stock):
    fit = edited(household, CLOCKS[way], peak=[-2.0, 0.5, 3.0], focus=[1.0, 4.0])
    for hour in (3.5, 20):
        at = f"2024-07-01 {int(hour):02}:{int(hour % 1 * 60):02}"
        (found, rows), (rest, _) = log_odds(fit, at), log_odds(without(stock[household], "hour"), at)
        clock = stats.vonmises.logpdf(
            hour * np.pi / 12, *(fit.draws.sites[each][rows] for each in ("focus", "peak"))
        )
        np.testing.assert_allclose(found, rest + clock - clock[0], atol=1e-3)
    assert {"peak", "focus", "weekday"} <= set(fit.posterior) and "hour" not in fit.posterior


def test_queries_follow_a_site_of_cells_among_all_of_their_accounts(edited, stock):
    fit, log = stock[household], stock[household].log
    table = fit.evidence.observe(log).tables["hour"][0]
    account, sizes = fit.draws.sizes.argmax(), np.bincount(table.account)
    hours = table.bin[table.account == account]
    pull = np.random.default_rng(0).normal(size=(len(fit.draws.weight), sizes.max()))
    pull[np.arange(sizes.max()) >= sizes[owners(fit.draws.row_starts), None]] = np.nan
    fit = edited(household, BY_CELL, pull=pull)
    for hour in (hours[2], min(set(range(24)) - set(hours))):
        at = f"2024-07-01 {hour:02}:30"
        (found, rows), (rest, _) = log_odds(fit, at), log_odds(without(stock[household], "hour"), at)
        own = log_softmax(pull[rows, : len(hours)], axis=1)[:, 2] * (hour in hours)
        np.testing.assert_allclose(found, rest + own - own[0], atol=1e-3)


def test_queries_follow_a_numeric_column_where_they_give_it(edited, stock):
    body = """\
    with batch.each_person():
        level = numpyro.sample("level", dist.Normal())
    loud = batch.observe("volume", dist.LogNormal(level[batch.column("volume").account]))
"""
    fit = edited(household, {ALL: body + ALL.replace("batch, *", "batch, loud, *")}, level=[0.0, 1.0, 3.0])
    (found, rows), (plain, _) = log_odds(fit, volume=2), log_odds(stock[household])
    own = stats.norm.logpdf(np.log(2), fit.draws.sites["level"][rows])
    np.testing.assert_allclose(found, plain + own - own[0], atol=1e-3)
    np.testing.assert_allclose(log_odds(fit)[0], plain, atol=1e-3)


def test_queries_follow_a_power_on_a_stock_component(edited, stock):
    fit, plain = edited(shared_account, {"person, time,": "person, time / 4,"}), stock[shared_account]
    (timed, _), (untimed, _) = log_odds(plain), log_odds(plain, None)
    assert np.ptp(timed - untimed) > 0.1
    np.testing.assert_allclose(log_odds(fit)[0], untimed + (timed - untimed) / 4, atol=1e-3)


def test_lists_and_checks_follow_an_edited_likelihood_of_items(edited, stock, altered):
    """Half of all items are drawn evenly, whoever is here."""
    fit, plain = edited(shared_account, NOISE), stock[shared_account]
    queries, size = one_query(fit.log, "home-02", "2024-07-01 12:00").queries, len(fit.log.items)
    expected = (plain.scores(queries) + 1 / size) / 2
    np.testing.assert_allclose(fit.scores(queries), expected, rtol=1e-3)
    np.testing.assert_allclose(fit.rank(queries, 3)[1][0], np.sort(expected[0])[:-4:-1], rtol=1e-3)
    assert fit.person_scorer.log_probabilities(queries, np.array([5])) == pytest.approx(
        np.log(expected[0, 5]), 1e-3
    )
    (found, rows), (before, _) = log_odds(fit, items=[fit.log.items.ids[5]]), log_odds(plain)
    own = np.log(fit.draws.tastes[rows] @ fit.draws.topic_items[0, :, 5] + 1 / size)
    np.testing.assert_allclose(found, before + own - own[0], atol=1e-3)

    topics = np.zeros_like(fit.draws.topic_items)
    topics[..., :5] = 0.2
    check = housemates.predictive_check(altered(fit, "draws", topic_items=topics), copies=8)
    assert check.simulated["share of the top items"].mean() == pytest.approx((1 + 5 / size) / 2, abs=0.03)


def test_an_update_runs_the_edited_function_from_the_earlier_persons(edited, monkeypatch):
    fit, jobs = edited(household, IN_MODEL, peak=0.5, focus=2.0), []

    def quicker(job):
        jobs.append(job)
        return gibbs.sample(
            replace(job, module=household, settings=replace(job.settings, sweeps=8, chains=1))
        )

    monkeypatch.setattr("housemates.inference.variational.svi.sample", quicker)
    later = fit.log.to_frame()[:5].drop(columns="visit").assign(time="2026-01-01 20:00")
    updated = replace(fit, method="svi").update(later)
    assert len(updated.assign()) == len(fit.log) + 5 and updated.trace.sizes["chain"] == 1
    assert updated.trace.sizes["draw"] < fit.trace.sizes["draw"]
    (job,) = jobs
    assert job.module.evidence(job.log, job.settings).edits.replaced == ("hour",)
    np.testing.assert_array_equal(job.start_labels[job.log.time < 1.76e9], fit.labelling.label)


def test_checks_simulate_an_edited_clock(edited, stock):
    """So sharp a clock keeps each account's one person to one hour."""
    table = housemates.predictive_check(edited(household, IN_MODEL), copies=4).table
    observed, _, median, *_ = table.loc["concentration by time of day"]
    assert median > 0.95 and 0.2 < observed < 0.8


def test_an_edited_likelihood_needs_the_very_file(edited, stock, tmp_path):
    fit, path, file = (
        edited(household, IN_MODEL, peak=0.5, focus=2.0),
        tmp_path / "fit.nc",
        tmp_path / "mine.py",
    )
    fit.save(path)
    housemates.load(path).save(path)
    for bare in (housemates.load(path), pickle.loads(pickle.dumps(fit))):
        assert bare.people().equals(fit.people()) and bare.posterior.equals(fit.posterior)
        for answer in (bare.who, bare.recommend, lambda _, bare=bare: housemates.predictive_check(bare)):
            with pytest.raises(InputError, match=r"from mine\.py\. For .*--model-file"):
                answer("home-01")
    asked = ("home-02", "2024-07-01 20:00")
    assert housemates.load(path, file).who(*asked).equals(fit.who(*asked))
    with pytest.raises(InputError, match=r"mine\.py has a likelihood of its own, and `label`"):
        fit.label(fit.log.to_frame())

    file.write_text(file.read_text("utf-8").replace("/ 12", "/ 6"), "utf-8")
    with pytest.raises(InputError, match=r"is not the mine\.py that this fit was made with"):
        housemates.load(path, file)
    stock[household].save(path)
    with pytest.raises(InputError, match="itself, and not of"):
        housemates.load(path, file)


def test_a_copy_that_changes_only_priors_needs_no_file(edited, stock, tmp_path):
    edits = {"Positive = 12.0": "Positive = dist.Gamma(6.0, 2.0)\n    spare: Positive = 2.0"}
    edited(household, edits).save(tmp_path / "fit.nc")
    (tmp_path / "mine.py").unlink()
    fit = housemates.load(tmp_path / "fit.nc")
    assert fit.who("home-02").equals(stock[household].who("home-02")) and why_not_checked(fit) is None
    priors = declaration_of(fit, "checks")[1]
    assert (priors.named("hour_strength").rate, priors.named("spare")) == (2, 2)


def test_an_edited_prior_in_the_function_needs_the_file_for_checks_alone(edited, stock):
    fit = pickle.loads(pickle.dumps(edited(shared_account, {"dist.Normal(center,": "dist.Laplace(center,"})))
    assert fit.who("home-02").equals(stock[shared_account].who("home-02"))
    assert "--model-file" in why_not_checked(fit)


def test_compare_names_copies_by_their_files_and_gives_each_its_own(edited, stock, tmp_path):
    fits = [edited(shared_account, {"person, time,": f"person, time / {at},"}, f"by{at}.py") for at in (2, 3)]
    assert list(named_fits([*fits, stock[household]])) == [
        "by2.py (gibbs)",
        "by3.py (gibbs)",
        "shared-account (gibbs)",
    ]
    paths = [tmp_path / f"{at}.nc" for at in range(3)]
    for fit, path in zip([*fits, stock[household]], paths, strict=True):
        fit.save(path)
    loaded = list(named_fits(paths, [tmp_path / "by3.py", tmp_path / "by2.py"]).values())
    assert [Path(each.evidence.module.__file__).name for each in loaded[:2]] == ["by2.py", "by3.py"]
    with pytest.raises(InputError, match=r"is not the by2\.py"):
        named_fits(paths, household.__file__)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({ALL: "    batch.column('price')\n"}, "column 'price', which this log lacks"),
        ({ALL: "    batch['huor']\n"}, "evidence 'huor', but for this log it has only weight"),
        ({ALL: "    numpyro.param('free', 1.0)\n" + ALL}, "Sample free from a prior"),
        ({ALL: "    numpyro.sample('a/b', dist.Normal())\n" + ALL}, "without a slash"),
        ({ALL: "    pass\n"}, "must end by calling `events`"),
        (
            {"Hour(power": "Clock('hour', power", ALL: ALL + CLASS.replace("BASE", "Component")},
            "Nonconjugate",
        ),
        (
            {
                ALL: "    table = batch.tables['hour'][0]._replace(base=jnp.ones(99))\n"
                "    own = batch.sample_cells('by_cell', table, dist.Normal())\n"
                f"    events(batch, batch.by_unit(table, own[table.cell]), *{OTHERS})\n"
            },
            "does not keep its site by_cell",
        ),
    ],
)
def test_what_cannot_be_followed_is_refused_before_the_fit(edits, message, edited):
    with pytest.raises(InputError, match=message):
        edited(household, edits)
