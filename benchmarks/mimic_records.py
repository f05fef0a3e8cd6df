"""Generated records in MIMIC-IV's format: `all` has every table, and `charts` only chartevents and the stay tables."""

import json
from pathlib import Path

from benchmarks.harness import get_cached_inputs
from icuflow.synthetic.generate import generate

FULL_SIZE = 94_458
"""The stays of MIMIC-IV 3.1."""

CHARTS = "icu/chartevents"
_CHARTS_AND_STAYS = (CHARTS, "icu/icustays", "hosp/patients", "hosp/admissions", "hosp/diagnoses_icd", "hosp/services")


def generate_mimic_records(stays: int) -> Path:
    def write_records(directory: Path) -> None:
        (directory / "rows.json").write_text(json.dumps(generate(stays, directory / "all")))
        for table in _CHARTS_AND_STAYS:
            link = directory / "charts" / f"{table}.csv.gz"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(directory / "all" / f"{table}.csv.gz")

    return get_cached_inputs(f"mimic-{stays}", write_records)
