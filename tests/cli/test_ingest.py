from icuflow.cli.records import ingest


def test_the_summary_of_the_mimic_iv_demo_gives_its_rows_stays_and_next_step(real_data, tmp_path, capsys):
    ingest("mimic-iv", str(real_data / "mimic-iv-demo"), str(tmp_path / "lake"))
    output = " ".join(capsys.readouterr().out.split())
    for expected_text in (
        "chartevents 668,862",
        "labevents 107,727",
        "140 stays of 100 patients",
        "Next: icuflow train",
    ):
        assert expected_text in output
