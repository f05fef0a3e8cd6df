"""A hospital's export in the `table` format, with ids that are easy to search for."""

from datetime import datetime, timedelta

import polars as pl

START = datetime(2024, 1, 1)


def write_export(directory, stay_count=120, heart_rate=80):
    """Write two-day stays, two for each patient, of which every tenth ends in death. Return `directory`."""
    directory.mkdir(exist_ok=True)
    admit_times = [START + timedelta(days=5 * index) for index in range(stay_count)]
    discharge_times = [time + timedelta(hours=48) for time in admit_times]
    stay_ids = [f"STAY-{index:04}-ZQ" for index in range(stay_count)]
    pl.DataFrame(
        {
            "stay_id": stay_ids,
            "patient_id": [f"PATIENT-{index // 2:04}-ZQ" for index in range(stay_count)],
            "site": ["AB"[index // 2 % 2] for index in range(stay_count)],
            "admit_time": admit_times,
            "discharge_time": discharge_times,
            "death_time": [time if index % 10 == 1 else None for index, time in enumerate(discharge_times)],
            "age": 60,
            "sex": "F",
        }
    ).write_csv(directory / "stays.csv")
    event_times = [time + timedelta(minutes=45) for time in admit_times]
    pl.DataFrame({"stay_id": stay_ids, "time": event_times, "concept": "heart_rate", "value": heart_rate}).write_csv(
        directory / "events.csv"
    )
    return directory
