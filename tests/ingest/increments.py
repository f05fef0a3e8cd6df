"""Random records for the `table` source, complete and split into increments."""

from tests.sources.exports import as_frame, format_hour, make_event_row, make_stay_row

MAPPING = {
    "stays": {"columns": {"weight": "weight"}},
    "events": [{"table": "events"}, {"table": "labs"}, {"table": "chart", "offsets": "hours", "interval": "1h"}],
}


def generate_tables(random):
    stays = [row for index in range(5) for row in _generate_stay_rows(f"p{index}", random)]
    stay_ids = sorted({row["stay_id"] for row in stays} | {"absent stay"})
    tables = {"stays": stays, "events": [], "labs": [], "chart": []}
    for index in range(150):
        hour, stay_id = random.randrange(-30, 130), random.choice(stay_ids)
        # Versions of a result that share a known time would depend on the order of the increments.
        known_time = format_hour(hour + random.choice([0, 0, 3, 9]) + index / 3600)
        concept, value, extra_columns = random.choice(
            [
                ("heart_rate", random.choice([70, 80, 9000]), {}),
                ("sbp", random.choice([90, 120]), {}),
                ("lactate", random.choice([1, 2, 999]), {"event_id": random.randrange(2)}),
                ("norepinephrine", random.choice([0.1, 0.2]), {"end_time": format_hour(hour + random.randrange(30))}),
            ]
        )
        row = make_event_row(concept, value, hour, stay_id, known_time=known_time, **extra_columns)
        tables["events"] += [row] * random.choice([1, 1, 2])
        lab_row = {
            "patient_id": f"p{random.randrange(6)}",
            "time": format_hour(hour),
            "known_time": known_time,
            "concept": "creatinine",
        }
        tables["labs"].append(
            lab_row | {"value": random.choice([1, 2]), "event_id": random.choice([None, None, hour // 9])}
        )
        tables["chart"].append(make_event_row("temperature", 37, stay_id=stay_id) | {"time": hour // 2})
    return tables


def _generate_stay_rows(patient_id, random):
    """Yield up to three stays, some of them moves. Each has a first row, possibly invalid, and often a correction."""
    admit_hour = random.randrange(10)
    for stay_index in range(random.randint(1, 3)):
        end_hour = admit_hour + random.randrange(10, 40)
        death_time = format_hour(end_hour) if random.random() < 0.2 else None
        versions = [
            (admit_hour + random.choice([0, 5, -30]), random.choice([None, end_hour + 20, -99])),
            (admit_hour, end_hour),
        ]
        for version, (start_hour, stop_hour) in enumerate(
            versions[: random.choice([1, 2, 2])] if patient_id != "p0" else versions
        ):
            extra_columns = {
                "patient_id": patient_id,
                "updated_time": format_hour(200 + version),
                "weight": random.choice([None, 70]),
            }
            site = random.choice(["MICU", "micu", "SICU"])
            yield make_stay_row(
                f"{patient_id}-{stay_index}",
                start_hour,
                stop_hour,
                site=site,
                death_time=death_time if version else None,
                **extra_columns,
            )
        admit_hour = end_hour + random.choice([0, 10, 30])


def split_increments(tables, increment_count, random):
    """Split `tables` at random. The first increment has every table and a valid stay, as a first ingest requires."""
    increments = [{name: [] for name in tables} for _ in range(increment_count)]
    for name, rows in tables.items():
        candidates = [increments[0], *random.sample(increments[1:], increment_count // 2)]
        for index, row in enumerate(rows):
            (increments[0] if index == 1 else random.choice(candidates))[name].append(row)
    return [
        {name: rows for name, rows in increment.items() if rows} for increment in increments if any(increment.values())
    ]


def write_tables(directory, tables):
    directory.mkdir(parents=True)
    for name, rows in tables.items():
        as_frame(rows).write_csv(directory / f"{name}.csv")
    return directory
