"""Every command, from MIMIC-IV's raw files to four registered models on daily samples, and then their use."""

from benchmarks.harness import INPUT_DIRECTORY, BenchmarkTable, reset_directory
from benchmarks.mimic_records import FULL_SIZE, generate_mimic_records
from benchmarks.processes import HEADER, run_icuflow, save_study
from benchmarks.studies import DAILY, build_study

STAYS = FULL_SIZE

_MODEL = "models:/daily_xgboost_72h@candidate"
_PATIENT_ID = 10_000_000
_MIN_STAYS_FOR_ALL_LOOKAHEADS = 1000


def run(stays: int, runs: int) -> BenchmarkTable:
    records, directory = generate_mimic_records(stays), reset_directory(INPUT_DIRECTORY / "commands-scratch")
    study = build_study(DAILY)
    if stays < _MIN_STAYS_FOR_ALL_LOOKAHEADS:
        study |= {"outcome": {"lookaheads": ["72h"]}, "validation": {"scheme": "k_fold"}}
    daily, lake = save_study(directory, study), ("--lake", "lake")
    commands: dict[str, tuple[object, ...]] = {
        "--help": (),
        "ingest": ("mimic-iv", records / "all", *lake),
        "features": (daily, *lake),
        "check": (daily, *lake),
        "train": (daily, *lake),
        "report": ("daily", "--out", "again"),
        "compare": ("daily",),
        "promote": (_MODEL,),
        "score": (_MODEL, *lake),
        "score --latest": (_MODEL, *lake),
        "vacuum": lake,
        "forget": (_PATIENT_ID, *lake),
    }
    rows = [
        [f"`{name}`", *run_icuflow(directory, *name.split(), *arguments).cells] for name, arguments in commands.items()
    ]
    description = (
        f"{stays:,} generated stays, and {len(DAILY.columns)} daily features. Each command is one whole process."
    )
    return BenchmarkTable(description, ["Command", *HEADER], rows)
