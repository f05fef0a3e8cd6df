import csv
import os
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

from icuflow.evaluation.inputs import Comparator, ModelRisks
from icuflow.evaluation.performance import evaluate_held_out
from icuflow.evaluation.results import Results
from icuflow.report.build import rebuild_report, write_report
from icuflow.report.formatting import GENERATED_NOTICE
from icuflow.study.models import Threshold
from tests.evaluation.cases import make_held_out
from tests.report.cases import RUN, SETTINGS, make_study_results

SITES = ("<script>", "=1+1", "$x$", "救命\x01")
REAL_RUN = RUN.model_copy(update={"generated": False, "cards": {}})


@pytest.fixture(scope="module")
def results():
    return make_study_results([make_held_out(600, sites=SITES, lookahead=lookahead) for lookahead in ("24h", "72h")])


@pytest.fixture(scope="module")
def page(results, tmp_path_factory):
    return write_report(results, RUN, tmp_path_factory.mktemp("report"))


def read_svg_texts(svg):
    return [element.text for element in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_the_headline_comes_first_and_the_sections_follow_in_order(page, results):
    html = page.read_text("utf-8")
    assert re.search(r'class="value">(.*?)<', html)[1] == f"{results.figures('xgboost', '24h')['auroc']:.3f}"
    assert " ".join(re.findall(r'<section id="(.*?)"', html)) == (
        "results cohort characteristics data-quality discrimination sites calibration decisions-and-alerts subgroups "
        "time-courses explanations site-shift-and-correlations bedside-card model-card"
    )
    assert "mews (partial)" in html
    assert "Stays of patients aged 18 or over." in html


def test_the_headline_gives_samples_the_prevalence_and_its_brier_score(page):
    facts = re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", page.read_text("utf-8").partition("</dl>")[0])
    label = make_held_out(600, sites=SITES).label
    assert facts[3:6] == [
        ("Samples", f"{label.size:,}"),
        ("… with the event", str(label.sum())),
        ("Prevalence in samples", f"{100 * label.mean():.3g}%"),
    ]
    assert facts[-2] == ("… predicting the prevalence", f"{label.var():.4f}")


def test_the_page_shows_thresholds_numbers_at_risk_and_the_comparators_decision_curves(page, results):
    assert '<td>xgboost</td><td class="number">10% <small>(final model: 12.5%)' in page.read_text("utf-8")
    counts = results.select("time_courses", lookahead="72h").select("patients", "event_patients").row(0)
    texts = read_svg_texts(page.parent / "figures/time_courses_internal.svg")
    assert {"Patients at risk", "With the event", *map(str, counts)} <= set(texts)
    assert "mews (partial)" in read_svg_texts(page.parent / "figures/decision_curves.svg")


def test_the_page_needs_no_other_file(page):
    assert set(re.findall(r'(?:src|href)="(data:|#|[^"]*)', page.read_text("utf-8"))) == {"data:", "#"}


def test_every_figure_is_saved_separately_and_marked_as_generated(page):
    figures = list(page.parent.glob("figures/*.svg"))
    assert len(figures) == page.read_text("utf-8").count("<img") > 12
    assert all(GENERATED_NOTICE in read_svg_texts(svg) and svg.with_suffix(".png").exists() for svg in figures)
    assert set(pl.read_csv(page.parent / "tables/metrics.csv")["records"]) == {"generated"}


def test_site_names_are_escaped_in_the_page_the_figures_and_the_tables(page):
    html = page.read_text("utf-8")
    assert "<script" not in html and "<td>&lt;script&gt;</td>" in html
    assert set(SITES[:3]) <= set(read_svg_texts(page.parent / "figures/sites.svg"))
    with (page.parent / "tables/groups.csv").open(encoding="utf-8") as file:
        assert {"'=1+1", "<script>"} <= {row["group"] for row in csv.DictReader(file)}


def test_small_counts_are_masked_in_the_saved_tables_too(page):
    assert pl.read_csv(page.parent / "tables/quality.csv")["count"].to_list() == [120, None]
    assert Results.load(page.parent / "results")["flow"]["removed"].to_list() == [0, 40, None]


def test_a_report_is_rebuilt_exactly_regardless_of_users_plot_settings(page, tmp_path):
    with matplotlib.rc_context({"lines.linewidth": 7, "axes.grid": True}):
        assert rebuild_report(page.parent / "results", tmp_path).read_bytes() == page.read_bytes()
        assert matplotlib.rcParams["lines.linewidth"] == 7


def test_chromium_opens_the_page_and_finds_no_script(page, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --enable-logging=stderr --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [chromium, *flags.split(), f"--user-data-dir={tmp_path}", page.as_uri()]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    assert "<h1>first-look</h1>" in process.stdout
    assert "<td>&lt;script&gt;</td>" in process.stdout and "<script" not in process.stdout
    assert "Content Security Policy" not in process.stderr


def test_a_cohort_too_small_to_show_still_gets_a_page(tmp_path):
    page = write_report(make_study_results([make_held_out(8, seed=2)]), REAL_RUN, tmp_path)
    assert re.search(r'class="value">(.*?)<', page.read_text("utf-8"))[1] == "–"
    assert GENERATED_NOTICE not in page.read_text("utf-8")


def test_several_models_many_sites_and_an_external_test_set_are_all_drawn(tmp_path):
    data = make_held_out(900, samples=1, sites=[f"hospital {number}" for number in range(45)], lookahead="24h")
    model, points = data.models["xgboost"], data.comparators["mews"].score
    published = Comparator(np.where(data.stay % 4, points, np.nan), risk=(points + 1) / 12)
    data = replace(
        data,
        models={"xgboost": model, "points": ModelRisks((points + 1) / 12, None, model.threshold, points)},
        comparators={"recoils": published},
        fold=pl.Series(data.stay % 2),
    )
    external = replace(data, test_set="external", models={"xgboost": model}, site=pl.Series(["Wuhan"] * 900))
    test_set_results = [evaluate_held_out(held_out, SETTINGS, Threshold(), seed=0) for held_out in (data, external)]
    page = write_report(Results.concat_results(test_set_results), REAL_RUN, tmp_path)
    assert {"Within 24h", "Within 24h, external"} <= set(read_svg_texts(tmp_path / "figures/roc.svg"))
    assert "too small to score alone" in read_svg_texts(tmp_path / "figures/sites.svg")
    assert "points" in read_svg_texts(tmp_path / "figures/score_levels_internal.svg")
    assert all(f"<td>hospital {number}</td>" in page.read_text("utf-8") for number in range(45))


def test_results_without_the_period_columns_are_still_rendered(results, tmp_path):
    old_results = Results({name: results[name].drop("period") for name in ("coverage", "characteristics")})
    old_results.save(tmp_path / "results")
    (tmp_path / "results/run.json").write_text(REAL_RUN.model_dump_json())
    html = rebuild_report(tmp_path / "results", tmp_path / "report").read_text("utf-8")
    assert "has a value after carrying forward" in html and "<td>age</td>" in html
