"""The manual says only what works."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from icuflow.cli import build_application, main
from icuflow.settings import list_builtin_configs
from icuflow.study.loading import load_study
from icuflow.tracking.flavor import fetch_model

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def find_code_blocks(page, language):
    matches = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for block_language, text in matches if block_language in language]


def list_commands(page):
    lines = "".join(find_code_blocks(page, ("", "sh", "bash"))).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("icuflow ")]


def test_the_tutorial_runs(spark, tracking, tmp_path, monkeypatch, capsys):
    page = ROOT / "docs/tutorial.md"
    monkeypatch.chdir(tmp_path)
    for arguments in list_commands(page):
        main(arguments)
    namespace = {}
    exec("".join(find_code_blocks(page, ["python"])), namespace)

    assert namespace["risks"].count() >= namespace["features"].count() > 1000
    assert "Open the report" in capsys.readouterr().out


def test_the_outcomes_page_registers_a_model(tracking, tmp_path, monkeypatch):
    page = ROOT / "docs/outcomes.md"
    monkeypatch.chdir(tmp_path)
    for name, text in zip(("kidney_injury.yaml", "kidney.yaml"), find_code_blocks(page, ["yaml"]), strict=True):
        Path(name).write_text(text)
    for arguments in list_commands(page):
        main(arguments)

    outcome = fetch_model("models:/kidney_xgboost_24h@champion").package.manifest.definition.outcome
    assert (outcome.title, len(outcome.onset.any)) == ("acute kidney injury", 3)
    assert "Predicting acute kidney injury" in next(tmp_path.rglob("report.html")).read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_resolve(page):
    commands_by_name = typer.main.get_command(build_application()).commands
    for name, *arguments in list_commands(page):
        parameters = commands_by_name[name].make_context(name, arguments).params
        if name in ("check", "features", "train") and parameters["study"].partition(":")[0] in list_builtin_configs(
            "studies"
        ):
            assert load_study(parameters["study"], parameters["overrides"] or ()).models
    for target, _, heading in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text()):
        linked_path = page.parent / target if target else page
        assert linked_path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked_path.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
