"""Files that an earlier version saved must still open and answer as they did.

`python tests/core/test_saved_models.py` adds any that are missing. Never replace one after a release.
"""

import json
from pathlib import Path

import h5py
import housemates
import numpy as np
import pandas as pd
import pytest
from housemates.data.simulate import simulate
from housemates.models.catalog import MODELS, resolve

FOLDER = Path(__file__).parent / "saved"
TINY = {"topics": 3, "sweeps": 20, "chains": 1, "keep_draws": 2, "dimensions": 4}
FILES = {name: name for name in MODELS} | {
    f"{name}-format-2": name for name in ("household", "shared-account")
}


def answers(fit):
    account, item = fit.log.accounts.ids[0], fit.log.items.ids[0]
    lists = fit.recommend(account, "2025-01-01 20:00", [item], k=3)
    return {
        "scores": lists["score"].tolist(),
        "persons": fit.people()["events"].tolist() if fit.traits.persons else [],
    }


@pytest.mark.parametrize("model", list(FILES))
def test_a_saved_model_answers_as_it_did(model):
    now, then = (
        answers(housemates.load(FOLDER / f"{model}.nc")),
        json.loads((FOLDER / f"{model}.json").read_text()),
    )
    assert now["scores"] == pytest.approx(then["scores"], rel=1e-3)
    assert now["persons"] == then["persons"]


@pytest.mark.parametrize("model", [name for name, traits in MODELS.items() if traits.persons])
def test_format_1_keeps_its_events_persons_and_draws(model):
    fit = housemates.load(FOLDER / f"{model}.nc")
    kept = {
        "log/item": fit.log.item,
        "log/time": fit.log.time,
        "arrays/event_person": fit.labelling.label,
        "arrays/event_probability": fit.labelling.probability,
        "arrays/person_starts": fit.labelling.starts,
        "arrays/person_number": fit.labelling.number,
        "arrays/person_counts": fit.labelling.counts,
        "arrays/event_draw_labels": fit.draws.labels,
        "arrays/topic_items": fit.draws.topic_items,
    }
    with h5py.File(FOLDER / f"{model}.nc") as file:
        assert file.attrs["format_version"] == 1
        for name, values in kept.items():
            np.testing.assert_array_equal(values, file[name][...], err_msg=name)


@pytest.mark.parametrize("model", [name for name, traits in MODELS.items() if traits.persons])
def test_every_verb_works_on_format_1(model, command, tmp_path):
    old, again = FOLDER / f"{model}.nc", tmp_path / "again.nc"
    fit = housemates.load(old)
    fit.save(again)
    assert answers(housemates.load(again)) == answers(fit)
    assert fit.method == "em" or fit.posterior.sizes["person"] == len(fit.people())

    events, (first, second) = fit.log.to_frame(), fit.log.accounts.ids[:2]
    later = events[::2].assign(time=lambda each: each["time"] + pd.Timedelta(days=400))
    later.drop(columns="visit").to_csv(tmp_path / "later.csv", index=False)
    for words in (
        ["people", old],
        ["people", old, "--by", "account"],
        ["assign", old],
        ["who", old, "--account", first, "--at", "2025-01-01 20:00"],
        ["recommend", old, "--all", "--per-person", "--explain"],
        ["compare", old, "--events", tmp_path / "later.csv"],
        ["report", old, "-o", tmp_path / "report.html"],
        ["update", old, tmp_path / "later.csv", "--forget", second, "-o", again],
        ["recommend", again, "--all"],
    ):
        if words[0] != "report" or model == "household":
            done = command(*words)
            assert done.code == 0, done.err
    assert len(housemates.load(again).assign()) == (pd.concat([events, later])["account"] != second).sum()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    events = simulate(4, events=600, items=12, genres=3)
    for name, model in FILES.items():
        if not (FOLDER / f"{name}.nc").exists():
            known = vars(resolve(MODELS[model].module).Settings()).keys()
            fitted = housemates.fit(events, model, **{key: TINY[key] for key in TINY.keys() & known})
            fitted.save(FOLDER / f"{name}.nc")
            (FOLDER / f"{name}.json").write_text(json.dumps(answers(fitted)) + "\n")
