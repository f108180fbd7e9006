"""The report, read as text and used in Chromium."""

import os
import shutil
from dataclasses import replace

import housemates
import numpy as np
import pandas as pd
import pytest
from housemates import InputError, report
from housemates.data.simulate import simulate_log
from housemates.data.vocabulary import Vocabulary
from housemates.diagnostics.report import sections
from housemates.diagnostics.report.sections import topic_section

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
MARKUP = '"><script>document.title="ran"</script>'
TITLE = "<img src=x> $1 & $2 千"


def with_accounts(fit, ids):
    accounts = Vocabulary(np.array(ids, object))
    return replace(
        fit, log=replace(fit.log, accounts=accounts), held_out=replace(fit.held_out, accounts=accounts)
    )


@pytest.fixture(scope="module")
def page(tested_fit, unigram_fit, tmp_path_factory):
    """A report of two fits, showing two accounts, in which one account and every title look like markup."""
    ids = [MARKUP, *tested_fit.log.accounts.ids[1:]]
    fits = {"<i>persons</i>": with_accounts(tested_fit, ids), "popular": with_accounts(unigram_fit, ids)}
    titles = pd.DataFrame({"item": tested_fit.log.items.ids, "title": TITLE})
    path = tmp_path_factory.mktemp("report") / "report.html"
    report(fits, path, accounts=["home-03", MARKUP], titles=titles, checks=False)
    return path


@pytest.mark.skipif(CHROMIUM is None and "CI" not in os.environ, reason="Chromium is not on the PATH")
def test_the_report_works_offline_in_a_browser(page, tested_fit):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-background-networking"]
        )
        tab, requests, complaints = browser.new_context(offline=True).new_page(), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(page.as_uri())
        expect(tab.locator("#comparison tr", has_text="log_p_vs_best")).to_contain_text("±")
        tab.get_by_role("link", name="<i>persons</i>").click()
        fit = tab.locator("#fit-1")
        expect(fit.locator(".verdict")).to_be_in_viewport()
        expect(fit.locator(".verdict")).to_have_text(str(tested_fit.verdict()))

        traces = fit.locator("svg", has_text="draw after warm-up")
        expect(traces).to_be_hidden()
        fit.get_by_text("How the run went").click()
        assert traces.bounding_box()["width"] > 600

        account = fit.locator("details.account").nth(1)
        expect(account.locator("summary")).to_contain_text(MARKUP)
        account.locator("summary").click()
        expect(account.locator("svg").get_by_text(TITLE).first).to_be_visible()
        expect(account.locator("tbody tr")).to_have_count(len(tested_fit.people("home-01")))
        expect(account.locator("tbody tr").first).to_contain_text(TITLE)

        assert tab.title() == "Housemates report" and tab.locator("script, img, i").count() == 0
        tab.set_viewport_size({"width": 380, "height": 700})
        assert tab.evaluate("document.documentElement.scrollWidth") == 380
        assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
        assert complaints == []
        browser.close()


def test_only_the_chosen_accounts_are_in_the_page(page, tested_fit):
    text = page.read_text(encoding="utf-8")
    assert [account for account in tested_fit.log.accounts.ids if account in text] == ["home-03"]
    assert text.index("home-03") < text.index("<h3>Topics") and ">100%</dd>" not in text


def test_the_page_stays_small_for_a_long_account(plant, tmp_path):
    fit = plant(simulate_log(accounts=1, events=60_000, seed=1), draws=1)
    fit.report(tmp_path / "report.html", checks=False)
    assert (tmp_path / "report.html").stat().st_size < 500_000


def test_the_command_reports_on_any_model(command, small_events, unigram_fit, tmp_path):
    models, output = [tmp_path / "rules.nc", tmp_path / "unigram.nc"], tmp_path / "report.html"
    housemates.fit(small_events[["visit", "item"]], "rules").save(models[0])
    unigram_fit.save(models[1])

    def accounts_shown(*words):
        assert command("report", *words, "-o", output).code == 0
        return output.read_text(encoding="utf-8").count("home-")

    assert accounts_shown(models[1]) == 3
    assert accounts_shown(models[1], "--no-accounts") == 0
    assert accounts_shown(*models, "--account", "home-02") == 1
    assert "These fits are not compared" in output.read_text(encoding="utf-8")
    refused = command("report", *models, "--account", "nobody", "-o", output)
    assert refused.code == 2 and "no account" in refused.err
    assert command("report", models[1], "-o", models[1]).code == 2
    assert housemates.load(models[1]).model == "unigram"


def test_too_many_accounts_are_refused(tmp_path):
    fit = housemates.fit(simulate_log(accounts=30, events=300), "unigram")
    with pytest.raises(InputError, match="at most 20 accounts"):
        fit.report(tmp_path / "report.html", accounts=fit.log.accounts.ids)


def test_a_topic_does_not_give_away_one_accounts_own_item(plant, small_log):
    item = np.where(small_log.item == 0, 6, small_log.item)
    fit = plant(replace(small_log, item=np.where(small_log.account == 9, 0, item)))
    secret = small_log.items.ids[0]
    assert any(text.get_text() == secret for each in housemates.plots.topics(fit).axes for text in each.texts)
    section = "".join(topic_section(fit, small_log.items.ids))
    assert secret not in section and "<svg" in section


def test_topics_that_are_all_alike_are_not_drawn(planted_fit, altered):
    topics = planted_fit.draws.topic_items
    fit = altered(planted_fit, "draws", topic_items=0.1 * topics + 0.9 * topics.mean(axis=1, keepdims=True))
    section = "".join(topic_section(fit, fit.log.items.ids))
    assert "6 topics are nearly alike" in section and "<svg" not in section


def test_chains_that_stand_still_apart_give_no_absurd_r_hat(planted_fit):
    fit = replace(planted_fit, scalars={"persons": np.repeat([[30.0], [31.0]], 50, axis=1)})
    page = "".join(sections.fit_sections(replace(fit, model="unigram")))
    for shown in ("largest R-hat is over 10", "<td>over 10</td>", "R-hat over 10, ESS"):
        assert shown in page


def test_disputed_accounts_are_named_only_if_no_accounts_were_chosen(planted_fit, monkeypatch, tmp_path):
    monkeypatch.setattr("housemates.diagnostics.verdict.disputed_accounts", lambda *_: np.array([4]))
    monkeypatch.setattr("housemates.diagnostics.report.page.topic_section", lambda *_: ())
    monkeypatch.setattr(sections, "_run", lambda _: ())
    assert "home-05" in "".join(sections.fit_sections(planted_fit))
    planted_fit.report(tmp_path / "report.html", accounts=[], checks=False)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Runs differ on 1 account." in text and "home-" not in text
