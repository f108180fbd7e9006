"""Imports run one way and never in a circle, wherever in a file they stand, and if only named in a string."""

import ast
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest
from housemates.models.catalog import MODELS

ROOT = Path(__file__).parents[2]
LAYERS = ["data", "models", "inference", "serving", "diagnostics", "api", "experiments", "cli"]


def imports_of(sources):
    """The modules that each module imports. `sources` maps a path in the package to its text."""
    names = {path: "/".join(["housemates", path]).removesuffix(".py").replace("/", ".") for path in sources}
    modules = {name.removesuffix(".__init__") for name in names.values()} | {"housemates"}
    graph = {}
    for path, name in names.items():
        wanted = []
        for node in ast.walk(ast.parse(sources[path])):
            if isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                wanted += [
                    whole if (whole := f"{base}.{each.name}") in modules else base for each in node.names
                ]
            elif isinstance(node, ast.Import):
                wanted += [each.name for each in node.names]
            elif isinstance(node, ast.Constant) and re.fullmatch(r"\w+\.[\w.]+(:\w+)?", str(node.value)):
                wanted.append("housemates." + str(node.value).partition(":")[0])
        graph[name.removesuffix(".__init__")] = set(wanted) & modules
    return graph


def upward(graph):
    def height(module):
        return LAYERS.index(module.split(".")[1]) if "." in module else len(LAYERS)

    return [(one, other) for one in graph for other in graph[one] if height(other) > height(one)]


@pytest.fixture(scope="module")
def graph():
    paths = [ROOT / "api.py", *(path for layer in LAYERS for path in (ROOT / layer).rglob("*.py"))]
    found = imports_of({path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in paths})
    for traits in MODELS.values():  # it puts these names together
        names = (traits.module, (traits.scorer or traits.module).partition(":")[0])
        found["housemates.models.catalog"] |= {f"housemates.{name}" for name in names}
    return found


def test_no_import_runs_upward(graph):
    assert upward(graph) == []


def test_there_is_no_circle(graph):
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_no_module_imports_a_private_name():
    paths = [ROOT / "api.py", *(path for layer in LAYERS for path in (ROOT / layer).rglob("*.py"))]
    taken = re.compile(r"^ *from \.[\w.]* import (\([^)]*|.*)", re.MULTILINE)
    names = [name for path in paths for name in taken.findall(path.read_text("utf-8"))]
    assert len(names) > 100 and [each for each in names if re.search(r"\b_[a-zA-Z]", each)] == []


@pytest.mark.parametrize(
    "line",
    [
        "def late():\n    from ..api import Fit",
        "if TYPE_CHECKING:\n    from .. import api",
        "import housemates.api",
        "NAME = 'serving.lists:rank'",
    ],
)
def test_hidden_imports_are_seen(line):
    sources = {"api.py": "from .serving import lists", "serving/lists.py": "from ..data.log import Log"}
    graph = imports_of(sources | {"data/log.py": line})
    assert len(upward(graph)) == 1
    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()


def test_models_run_when_arviz_was_imported_first():
    script = "import arviz; from housemates.models import lda; import numpyro; numpyro.factor('events', 0.0)"
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)
