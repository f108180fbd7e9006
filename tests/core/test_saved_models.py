"""Files that an earlier version saved must still open and answer as they did.

`python tests/core/test_saved_models.py` adds any that are missing. Never replace one after a release.
"""

import json
from pathlib import Path

import housemates
import pytest
from housemates.data.simulate import simulate
from housemates.models.catalog import MODELS, resolve

FOLDER = Path(__file__).parent / "saved"
TINY = {"topics": 3, "sweeps": 20, "chains": 1, "keep_draws": 2, "dimensions": 4}


def answers(fit):
    account, item = fit.log.accounts.ids[0], fit.log.items.ids[0]
    lists = fit.recommend(account, "2025-01-01 20:00", [item], k=3)
    return {
        "scores": lists["score"].tolist(),
        "persons": fit.people()["events"].tolist() if fit.traits.persons else [],
    }


@pytest.mark.parametrize("model", list(MODELS))
def test_a_saved_model_answers_as_it_did(model):
    now, then = (
        answers(housemates.load(FOLDER / f"{model}.nc")),
        json.loads((FOLDER / f"{model}.json").read_text()),
    )
    assert now["scores"] == pytest.approx(then["scores"], rel=1e-3)
    assert now["persons"] == then["persons"]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    events = simulate(4, events=160, items=12, genres=3)
    for name, traits in MODELS.items():
        if not (FOLDER / f"{name}.nc").exists():
            known = vars(resolve(traits.module).Settings()).keys()
            fitted = housemates.fit(events, name, **{key: TINY[key] for key in TINY.keys() & known})
            fitted.save(FOLDER / f"{name}.nc")
            (FOLDER / f"{name}.json").write_text(json.dumps(answers(fitted)) + "\n")
