"""Writes generated records in the format of the PhysioNet Challenge 2019."""

import numpy as np

HEADER = "HR|O2Sat|Temp|Calcium|FiO2|Lactate|Age|Gender|Unit1|Unit2|HospAdmTime|ICULOS|SepsisLabel"


def draw_record(rng, is_septic):
    """Return the lines of one record. Its first row is empty, and a septic one ends 3 h after the onset."""
    row_count, first_hour, age = int(rng.integers(14, 30)), int(rng.integers(1, 4)), int(rng.integers(20, 90))
    labels = is_septic & (np.arange(row_count) >= row_count - 10)
    lines = [HEADER]
    for index, label in enumerate(labels):
        lactate = f"{rng.lognormal(0.4, 0.3):.1f}" if rng.random() < 0.2 else "NaN"
        values = f"{rng.normal(80 + 12 * label, 12):.0f}|97|{rng.normal(37, 0.5):.1f}|NaN|NaN|{lactate}"
        lines.append(f"{values if index else '|'.join(['NaN'] * 6)}|{age}|1|0|1|-5.5|{first_hour + index}|{label:d}")
    return lines


def draw_records(record_count, seed=0):
    """Return the lines of `record_count` records, half from each hospital, by stay id."""
    rng = np.random.default_rng(seed)
    return {f"p{index % 2}{index:05}": draw_record(rng, index % 3 == 0) for index in range(record_count)}


def remove_labels(lines):
    return [line.rpartition("|")[0] for line in lines]


def write_records(directory, records):
    directory.mkdir(parents=True, exist_ok=True)
    for stay_id, lines in records.items():
        (directory / f"{stay_id}.psv").write_text("\n".join(lines) + "\n")
    return directory
