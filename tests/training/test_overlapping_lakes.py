"""No person is in both a training and a test set, whichever lakes contain their stays."""

import pickle
import re
from datetime import datetime
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import icuflow
from icuflow.errors import IcuflowError
from icuflow.evaluation.results import Results
from icuflow.models.patient_splits import assign_patient_folds, sample_patients
from icuflow.stages.check import check
from icuflow.training.cohort_summary import summarize_cohorts
from icuflow.training.cohorts import find_cohorts
from icuflow.training.context import build_training_context
from icuflow.training.held_out import evaluate_stored_predictions
from icuflow.training.prediction_tasks import group_fold_models, store_held_out_predictions
from icuflow.training.scheduling import fit_models
from tests.lake.catalogs import read_all_content

STUDY = {
    "name": "overlap",
    "samples": {"at": "30h"},
    "features": [{"attributes": ["age"]}],
    "outcome": {"lookaheads": ["stay"]},
    "models": [{"family": "logistic", "settings": {"penalty": 0.1}}],
    "evaluation": {"subgroups": ["person"], "resamples": 20, "since_admission": None, "before_endpoint": None},
}
SCHEMES = [
    {"scheme": "leave_one_site_out"},
    {"folds": 2},
    {"scheme": "k_fold"},
    {"scheme": "holdout"},
    {"scheme": "holdout", "by": "site", "values": ["A"]},
    {"scheme": "holdout", "by": "admit_time", "share": 0.3},
]
LAKE_NAMES = ["primary", "copy", "open", "appended", "zoned", "dates", "unrelated"]
TIMES = pl.col("admit_time", "discharge_time", "death_time")


def make_hospital_stays(seed):
    """Build three stays for each of 60 people. `person` is the ground truth; every hospital uses the same ids."""
    generator, index = np.random.default_rng(seed), np.arange(180)
    person = index % 60
    admit_time = pl.lit(datetime(2024, 1, 1)) + pl.duration(
        days=pl.Series(index + 400 * seed), minutes=pl.Series(generator.integers(0, 1440, 180))
    )
    columns = {
        "stay_id": [f"zqstay{value}" for value in index],
        "patient_id": [f"zqpatient{value}" for value in person],
        "person": [f"zqperson{seed}/{value}" for value in person],
        "site": generator.choice(["A", "B", "C"], 180),
        "age": generator.integers(20, 90, 60)[person],
        "sex": generator.choice(["F", "M"], 60)[person],
    }
    stays = pl.DataFrame(columns).with_columns(admit_time=admit_time, discharge_time=admit_time + pl.duration(days=4))
    has_died = pl.Series((index >= 120) & (person % 2 == 0))
    return stays.with_columns(death_time=pl.when(has_died).then("discharge_time"))


def ingest_stays(directory, stays, lake=None, **options):
    directory.mkdir()
    stays.write_csv(directory / "stays.csv")
    stays.select("stay_id", time="admit_time", concept=pl.lit("heart_rate"), value=80).write_csv(
        directory / "events.csv"
    )
    return icuflow.ingest("table", directory, lake=lake or directory.with_suffix(".lake"), **options).location


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    directory, stays = tmp_path_factory.mktemp("overlap"), make_hospital_stays(0)
    person = np.arange(180) % 60
    early_stays, late_stays = stays.filter(person < 40), stays.filter(person >= 20)
    is_closed = pl.int_range(pl.len()) < pl.len() - 3
    with_open_stays = early_stays.with_columns(pl.when(is_closed).then(pl.col("discharge_time", "death_time")))
    appended = ingest_stays(directory / "first", late_stays[:50])
    return {
        "primary": ingest_stays(directory / "primary", early_stays),
        "copy": ingest_stays(directory / "copy", early_stays),
        "open": ingest_stays(directory / "open", with_open_stays),
        "appended": ingest_stays(directory / "increment", late_stays[50:], appended, append=True),
        "zoned": ingest_stays(directory / "zoned", stays[100:], time_zone="Asia/Tokyo"),
        "dates": ingest_stays(directory / "dates", late_stays[:100].with_columns(TIMES.dt.date())),
        "unrelated": ingest_stays(directory / "unrelated", make_hospital_stays(1)),
    }


def load_study(**validation):
    return icuflow.load_study(STUDY | {"validation": validation})


@settings(max_examples=20)
@given(
    names=st.permutations(LAKE_NAMES),
    pool_size=st.integers(1, 3),
    scheme=st.sampled_from(SCHEMES),
    has_external=st.booleans(),
    seed=st.integers(0, 9),
)
def test_no_person_is_in_both_sets_of_any_split(lakes, names, pool_size, scheme, has_external, seed):
    primary, external, *pool = (lakes[name] for name in names[: pool_size + 2])
    study = load_study(**scheme, pool=pool, external={"lake": external} if has_external else None)
    try:
        cohorts = find_cohorts(study.model_copy(update={"seed": seed}), icuflow.open_lake(primary))
        context = build_training_context(cohorts)
        stay_index, folds = context.samples.stay_index, context.folds
    except IcuflowError as error:
        # Excluding the external lake's patients can empty a cohort, or the primary lake and with it the site 'A'.
        assert has_external and re.search("empties one of them|unknown site 'A'", str(error))
        return
    person = stay_index.stays["person"].to_numpy()
    # Tuning, calibration, weights and the bootstrap all group by these keys.
    assert len(set(zip(person, stay_index.patients, strict=True))) == len(set(person)) == len(set(stay_index.patients))
    assert not stay_index.stays.select("person", "stay_id").is_duplicated().any()
    for fold in folds:
        assert not set(person[fold.train]) & set(person[fold.test])
    inner_masks = (
        assign_patient_folds(stay_index.patients, stay_index.had_event, 3, seed) == 0,
        sample_patients(stay_index.patients, stay_index.had_event, 0.2, seed),
    )
    for fold, mask in product(folds, inner_masks):
        assert not set(person[fold.train & mask]) & set(person[fold.train & ~mask])


@settings(max_examples=4, phases=[Phase.generate])
@given(names=st.permutations(LAKE_NAMES), seed=st.integers(0, 9))
def test_ids_reach_only_the_predictions_of_their_own_lake(lakes, tmp_path_factory, names, seed):
    primary, *pool = (lakes[name] for name in names[:3])
    study = load_study(scheme="holdout", pool=pool).model_copy(update={"seed": seed})
    context = build_training_context(find_cohorts(study, icuflow.open_lake(primary)))
    fits, summary = fit_models(context, context.plan_jobs()), summarize_cohorts(context)
    predictions = store_held_out_predictions(context, group_fold_models(context, fits), "run")
    results = evaluate_stored_predictions(context, predictions, summary.masks)
    output_directory = tmp_path_factory.mktemp("results")
    Results.concat_results([results, summary.results]).save(output_directory)
    content = read_all_content(output_directory) + pickle.dumps(list(fits.values()))
    assert b"Calibrator" in content and b"auroc" in content and not re.search(b"zq(stay|patient|person)", content)
    samples = context.samples
    for index, lake in context.lakes.items():
        expected_ids = samples.stay_index.stays["stay_id"].filter(
            (samples.lake_indices == index) & (context.test_folds >= 0)
        )
        assert sorted(lake.read(predictions.tables[index])["stay_id"].to_pylist()) == sorted(expected_ids)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_pooling_a_copy_changes_no_fold(lakes, scheme):
    def get_folds(**overrides):
        cohorts = find_cohorts(load_study(**scheme, **overrides), icuflow.open_lake(lakes["primary"]))
        context = build_training_context(cohorts)
        return [(fold.held_out, fold.train.tolist(), fold.test.tolist()) for fold in context.folds]

    assert get_folds(pool=[lakes["copy"]]) == get_folds()


def test_copies_are_counted_in_the_cohort_flow(lakes):
    result = check(load_study(scheme="k_fold", pool=[lakes["appended"]]), icuflow.open_lake(lakes["primary"]))
    assert [result.flows["internal"][index] for index in (0, -1)] == [
        ("All stays", 240),
        ("Not a copy from another lake", 180),
    ]


def test_copy_as_external_lake_is_rejected(lakes):
    with pytest.raises(IcuflowError, match="name a lake of other patients"):
        check(load_study(scheme="external", external={"lake": lakes["copy"]}), icuflow.open_lake(lakes["primary"]))


@pytest.mark.parametrize(
    "overrides",
    [
        {"cohort": {"where": {"person": ["zqperson0/1", "zqperson0/2"]}}},
        {"validation": {"scheme": "holdout", "by": "patient_id", "values": ["zqpatient1"]}},
        {"validation": {"scheme": "holdout", "by": "stay_id", "values": ["zqstay1"]}},
        {"validation": {"external": {"cohort": {"where": {"person": "zqperson0/1"}}}}},
    ],
)
def test_study_that_lists_identifiers_is_rejected(lakes, overrides):
    with pytest.raises(IcuflowError, match="identifies one patient"):
        check(icuflow.load_study(STUDY | overrides), icuflow.open_lake(lakes["primary"]))


def test_facts_that_a_source_declares_apply_in_any_lake_of_the_study(lakes, tmp_path):
    lake = icuflow.open_lake(ingest_stays(tmp_path / "declared", make_hospital_stays(2)))
    source = lake.manifest.source.model_copy(update={"name": "eicu", "hindsight": ("age",)})
    with lake.open_transaction() as transaction:
        transaction.update_manifest(lake.manifest.model_copy(update={"source": source}))
    primary_lake = icuflow.open_lake(lakes["primary"])
    assert "only after the stay" in check(load_study(scheme="k_fold", pool=[lake.location]), primary_lake).refusal
    with pytest.raises(IcuflowError, match="eicu has no calendar dates"):
        check(load_study(scheme="holdout", by="admit_time", pool=[lake.location]), primary_lake)
