import pytest

from icuflow.cli import main
from icuflow.report.build import write_report
from icuflow.study.loading import load_study
from icuflow.tracking.runs import open_study_run
from tests.evaluation.cases import make_held_out
from tests.report.cases import RUN, make_study_results
from tests.serving.packages import FEATURES
from tests.tracking.conftest import package, study_data  # noqa: F401


@pytest.fixture(scope="module")
def report_path(tracking, study_data, tmp_path_factory):  # noqa: F811
    path = write_report(make_study_results([make_held_out(30)]), RUN, tmp_path_factory.mktemp("first"))
    study = load_study({"name": "reported", "features": FEATURES, "outcome": {"lookaheads": ["24h"]}})
    with open_study_run(study, study_data) as run:
        run.log_directory(path.parent)
    return path


def test_the_report_is_rebuilt_from_the_run(report_path, tmp_path, capsys):
    stale_path = tmp_path / "again/tables/of another study.csv"
    stale_path.parent.mkdir(parents=True)
    stale_path.touch()
    with pytest.raises(SystemExit, match="not part of a report"):
        main(["report", "reported", "--out", str(tmp_path / "again")])
    (tmp_path / "again/report.html").touch()
    main(["report", "reported", "--out", str(tmp_path / "again")])
    assert not stale_path.exists()
    assert (tmp_path / "again/report.html").read_bytes() == report_path.read_bytes()
    assert str(tmp_path / "again/report.html") in capsys.readouterr().out


@pytest.mark.parametrize(("study", "message"), [("reportde", "did you mean 'reported'"), ("reported", "another --out")])
def test_an_unknown_study_or_an_unusable_directory_is_rejected(report_path, study, message):
    with pytest.raises(SystemExit, match=message):
        main(["report", study, "--out", str(report_path / "inside a file")])
