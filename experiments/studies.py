"""Experiments that are not a table of models: a TOML file names a study, and gives it options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..data.errors import InputError
from ..inference.configuration import unknown_name
from ..models.catalog import resolve
from .definition import Table, data_of, protocol_of
from .person_studies import Study
from .results import markdown_table, write_outputs


class Kind(NamedTuple):
    function: str  # takes the options and `progress`, and returns a `Study`
    reads_events: bool


STUDIES = {
    "assign-calibration": Kind("experiments.person_studies:calibration_study", reads_events=True),
    "shared-share": Kind("experiments.person_studies:shared_share_study", reads_events=True),
    "sbc": Kind("experiments.sbc:simulation_study", reads_events=False),
}


@dataclass(frozen=True, eq=False)
class StudyResults:
    """A study's findings. Printed, it is its Markdown page."""

    study: Study
    title: str
    about: str
    settings: Table
    failures = ()

    @property
    def tidy(self) -> pd.DataFrame:
        return self.study.table

    def __str__(self) -> str:
        cells = self.tidy.map(lambda value: f"{value:.3f}" if isinstance(value, float) else value)
        parts = [f"# {self.title}", self.about, markdown_table(cells), self.study.summary]
        return "\n\n".join(filter(None, parts)) + "\n"

    def write(self, folder: Path) -> None:
        write_outputs(folder, str(self), {"results": self.tidy}, {"study": self.study.figure}, self.settings)


def run_study(table: Table, events: Any, reading: Table, quick: bool, progress: bool) -> StudyResults:
    """Run the study that `table` names."""
    if table["study"] not in STUDIES:
        raise unknown_name("study", table["study"], STUDIES)
    kind, options = (
        STUDIES[table["study"]],
        table.get("options", {}) | (table.get("quick", {}) if quick else {}),
    )
    if "seeds" in table or table["models"] or (events is not None and not kind.reads_events):
        raise InputError(f"The study {table['study']} takes its seeds, sizes and model from [options].")
    settings, about, inputs = {"study": table["study"], "options": options}, table.get("about", ""), []
    if kind.reads_events:
        data = data_of(table, events, reading, quick)
        settings |= {"data": {"source": data.name, **data.options}, "protocol": table.get("protocol", {})}
        about += f" Data: {data.name}."
        inputs.append(protocol_of(table.get("protocol", {}), quick).prepared(data.load()))
    study = resolve(kind.function)(*inputs, **options, progress=progress)
    return StudyResults(study, table["title"] + " (quick form)" * quick, " ".join(about.split()), settings)
