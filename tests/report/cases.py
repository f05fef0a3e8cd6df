"""The results of a small study, in the form that the training stage passes to the report."""

import numpy as np
import polars as pl

from icuflow.evaluation.characteristics import summarize_characteristics
from icuflow.evaluation.counts import summarize_cohort_flow, summarize_data_quality
from icuflow.evaluation.coverage import compute_coverage
from icuflow.evaluation.explanations import explain_model
from icuflow.evaluation.performance import evaluate_held_out
from icuflow.evaluation.results import Results
from icuflow.evaluation.site_shift import describe_features
from icuflow.report.description import FinalModel, RunDescription
from icuflow.study.evaluation import Evaluation
from icuflow.study.models import Threshold
from tests.evaluation.cases import MODEL, make_feature_sample

SETTINGS = Evaluation(resamples=50)
RUN = RunDescription(
    study={
        "name": "first-look",
        "cohort": {"min_age": 18, "max_age": None},
        "samples": {"every": "12h"},
        "outcome": {"event": "hospital_death", "lookaheads": ["24h", "72h"]},
        "validation": {"scheme": "leave_one_site_out"},
        "evaluation": SETTINGS.model_dump(mode="json"),
    },
    source="mimic-iv",
    generated=True,
    features=5,
    model_uris={"xgboost, 24h": "models:/first-look_xgboost_24h/1"},
    final_models={
        "xgboost, 24h": FinalModel(
            threshold=0.125, calibration_split="holdout", feature_count=4, settings={"trees": 80, "reg_alpha": 0}
        )
    },
    cards={"points, 24h": "age ≥ 70    2\nph < 7.2    3"},
)


def make_study_results(held_out_sets, settings=SETTINGS):
    first_set = held_out_sets[0]
    first_indices = np.unique(first_set.stay, return_index=True)[1]
    variables = pl.DataFrame({**first_set.attributes, "site": first_set.site})[first_indices]
    sample = make_feature_sample(sites=tuple(first_set.site.unique().sort()))
    return Results.concat_results(
        [
            *(evaluate_held_out(held_out, settings, Threshold(), seed=0) for held_out in held_out_sets),
            explain_model("xgboost", MODEL, sample, settings),
            describe_features(sample, settings),
            compute_coverage(
                pl.DataFrame({"lactate": first_indices % 2}),
                pl.Series(np.ones(first_indices.size, int)),
                variables["site"],
                first_set.patient[first_indices],
                "in the 12h up to the sample",
                settings,
            ),
            summarize_characteristics(
                variables,
                ~np.isnan(first_set.hours_to_event[first_indices]),
                first_set.patient[first_indices],
                settings,
            ),
            summarize_cohort_flow(
                [
                    ("All stays", first_indices.size + 43),
                    ("Adults", first_indices.size + 3),
                    ("Sampled", first_indices.size),
                ],
                settings,
            ),
            summarize_data_quality(
                [("rows dropped", "out of range", 120), ("rows dropped", "unknown unit", 3)], settings
            ),
        ]
    )
