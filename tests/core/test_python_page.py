"""The examples in docs/python.md and in the public docstrings run, and do what they say."""

import doctest
import re
from pathlib import Path

import housemates
import pytest

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)), names)
    assert names["fit"].people()["events"].sum() == len(names["events"])


@pytest.mark.parametrize(
    "name", ["Fit", "GibbsKernel", "compare", "experiment", "fit", "load", "numpyro_model", "report"]
)
def test_the_docstrings_examples_hold(name, planted_fit, small_events, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, runner = (
        {"housemates": housemates, "fit": planted_fit, "events": small_events},
        doctest.DocTestRunner(),
    )
    for example in doctest.DocTestFinder().find(getattr(housemates, name), globs=names):
        runner.run(example)
    assert runner.tries and not runner.failures
