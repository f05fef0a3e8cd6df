"""Records in the `table` format with a plain signal, and a study that trains on them in seconds."""

from datetime import datetime

import numpy as np
import polars as pl

SITES = ("CCU", "MICU", "SICU")
CONCEPTS = {"heart_rate": (85, 12), "sbp": (120, -12), "resp_rate": (18, 3)}
"""Each concept's mean, and its change for one standard deviation of severity."""
BOOSTER = {"family": "xgboost", "settings": {"trees": 25, "learning_rate": 0.2, "colsample_bytree": 1}}
STUDY = {
    "name": "small",
    "samples": {"every": "12h"},
    "features": [{"attributes": ["age"]}, {"concepts": "all", "window": "12h", "statistics": ["mean", "max"]}],
    "outcome": {"event": "hospital_death", "lookaheads": ["24h"]},
    "models": [BOOSTER],
    "evaluation": {
        "resamples": 50,
        "subgroups": [],
        "since_admission": None,
        "before_endpoint": None,
        "explanations": None,
    },
}


def write_records(
    directory,
    stays=450,
    seed=0,
    concepts=tuple(CONCEPTS),
    sites=SITES,
    deaths=0.25,
    shuffled=False,
    ids="",
    start_year=2020,
):
    """Write an export in which the sickest patients die, unless `shuffled`. Every tenth stay is a readmission."""
    rng = np.random.default_rng(seed)
    severity = rng.normal(size=stays)
    died = np.argsort(np.argsort(-severity - 0.6 * rng.normal(size=stays))) < deaths * stays
    died = rng.permutation(died) if shuffled else died
    indices, hours = np.arange(stays), rng.integers(30, 60, stays)
    is_readmission = (indices % 10 == 1) & ~np.roll(died, 1)
    admitted = pl.lit(datetime(start_year, 1, 1)) + pl.duration(days=5 * pl.col("number"))
    table = pl.DataFrame(
        {
            "number": indices,
            "hours": hours,
            "illness": severity,
            "died": died,
            "stay_id": [f"stay-{ids}{index}" for index in indices],
            "patient_id": [f"patient-{ids}{index}" for index in indices - is_readmission],
            "site": rng.choice(sites, stays),
            "age": rng.integers(20, 90, stays),
            "sex": rng.choice(["F", "M"], stays),
            "diagnosis": rng.choice(["flu", "covid"], stays),
            "transferred": ~died & (rng.random(stays) < 0.05),
        }
    ).with_columns(admit_time=admitted, discharge_time=admitted + pl.duration(hours="hours"))
    grid = table.join(pl.DataFrame({"hour": range(1, 60, 4)}), how="cross").filter(pl.col("hour") < pl.col("hours"))
    events = pl.concat(
        grid.select(
            "stay_id",
            time=pl.col("admit_time") + pl.duration(hours="hour"),
            concept=pl.lit(name),
            value=CONCEPTS[name][0] + CONCEPTS[name][1] * (pl.col("illness") + rng.normal(size=grid.height)),
        )
        for name in concepts
    )
    directory.mkdir(parents=True)
    events.write_parquet(directory / "events.parquet")
    table = table.with_columns(death_time=pl.when("died").then("discharge_time"))
    table.drop("number", "hours", "illness").write_parquet(directory / "stays.parquet")
    return directory
