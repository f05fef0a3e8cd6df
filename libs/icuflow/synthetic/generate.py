"""Writes generated records in MIMIC-IV's file format, or in that of an EMR standard."""

import os
import pkgutil
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.arguments import validate_arguments
from icuflow.errors import IcuflowError, format_unknown_name
from icuflow.progress import show_progress
from icuflow.synthetic import administrative, charts, infections, labs, noise, treatments
from icuflow.synthetic.course import draw_course
from icuflow.synthetic.formats import FORMATS, Converter, FileChunk, open_chunk_writer
from icuflow.synthetic.population import draw_population
from icuflow.timelines.facts import GENERATED_MARKER

MAX_STAY_COUNT = 1_000_000

_STAYS_PER_BATCH = 200
_MAX_THREAD_COUNT = 4  # More threads would only wait for the single compressing thread.
_MIMIC_DIRECTORIES = ("hosp", "icu")
_ENTRY_PREFIX = "Entries: "
"""Starts the marker file's line that lists the generated files and directories, unless they are MIMIC-IV's."""


@validate_arguments
def generate(stays: int, out: str | Path, seed: int = 0, format: str = "mimic-iv") -> dict[str, int]:
    """Generate records, and return each table's row count.

    Args:
        stays: The number of ICU stays, from 1 to `MAX_STAY_COUNT`.
        out: The output directory. Previously generated records in it are replaced.
        seed: A non-negative seed. The same `stays` and `seed` give byte-identical files.
        format: `mimic-iv`, `omop`, `clif` or `fhir`. Each has the same patients, as far as it can hold their records.

    Raises:
        IcuflowError: If an argument is out of range, or `out` is not writable or has records that were not generated.
    """
    out = Path(out)
    _validate_arguments(stays, seed, format)
    convert: Converter = pkgutil.resolve_name(FORMATS[format])
    command = f"icuflow synth --stays {stays} --seed {seed}" + (f" --format {format}" if format != "mimic-iv" else "")
    try:
        names = sorted({Path(name).parts[0] for name in convert(draw_tables(1, 0, 0), 0)})
        old_names = _list_generated_entries(out)
        if any(os.path.lexists(out / name) for name in names if name not in old_names):
            raise IcuflowError(f"{out} contains records that icuflow did not generate. Choose another directory.")
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as staging_directory:
            row_counts = _write_tables(stays, seed, convert, Path(staging_directory))
            _publish_tables(Path(staging_directory), out, names, old_names, command)
    except OSError as error:
        raise IcuflowError(f"Cannot write to {out}: {error.strerror}. Choose another directory.") from None
    return row_counts


def draw_tables(stay_count: int, first_stay_index: int, seed: int) -> dict[str, pl.DataFrame]:
    """Return a batch of every table, by name, for `stay_count` stays that are numbered from `first_stay_index`.

    The result depends only on the arguments, so batches can be drawn concurrently.
    """
    rng = np.random.default_rng([seed, first_stay_index])
    population = draw_population(stay_count, first_stay_index, rng)
    course = draw_course(population, rng)
    lab_rows = labs.draw_labevents(course, first_stay_index, rng)
    # Separate streams, so that a change to one of these tables leaves the others unchanged.
    death_rng, order_rng, culture_rng = rng.spawn(3)
    return {
        "hosp/patients": administrative.draw_patients(population, death_rng),
        "hosp/admissions": noise.add_admission_noise(administrative.draw_admissions(population, rng), rng),
        "hosp/diagnoses_icd": administrative.draw_diagnoses(population, rng),
        "hosp/services": administrative.build_services(population),
        "hosp/labevents": noise.add_lab_noise(lab_rows, rng),
        "hosp/microbiologyevents": infections.draw_microbiologyevents(course, culture_rng),
        "hosp/prescriptions": infections.draw_prescriptions(course, order_rng),
        "icu/icustays": administrative.build_icustays(population),
        "icu/chartevents": noise.add_chart_noise(
            charts.draw_chartevents(course, labs.build_chart_copies(lab_rows, course), rng), rng
        ),
        "icu/outputevents": treatments.draw_outputevents(course, rng),
        "icu/inputevents": treatments.draw_inputevents(course, first_stay_index, rng),
        "icu/procedureevents": treatments.draw_procedureevents(course, first_stay_index, rng),
    }


def _validate_arguments(stay_count: int, seed: int, format_name: str) -> None:
    if not 1 <= stay_count <= MAX_STAY_COUNT:
        raise IcuflowError(f"stays must be from 1 to {MAX_STAY_COUNT:,}; got {stay_count:,}. MIMIC-IV has 94,000.")
    if seed < 0:
        raise IcuflowError(f"seed must be non-negative; got {seed}.")
    if format_name not in FORMATS:
        raise IcuflowError(f"format: {format_unknown_name('format', format_name, FORMATS)}")


def _list_generated_entries(out: Path) -> list[str]:
    """Return the names of the files and directories in `out` that an earlier call generated."""
    if not (out / GENERATED_MARKER).exists():
        return []
    lines = (out / GENERATED_MARKER).read_text().splitlines()
    names = next((line.split()[1:] for line in lines if line.startswith(_ENTRY_PREFIX)), _MIMIC_DIRECTORIES)
    return [path.name for path in out.iterdir() if path.name in names]


def _write_tables(stay_count: int, seed: int, convert: Converter, directory: Path) -> dict[str, int]:
    row_counts: Counter[str] = Counter()
    with open_chunk_writer(directory) as write_chunk, show_progress("Generating records") as on_progress:
        for batch_number, batch in enumerate(_iter_batches(stay_count, seed, convert), start=1):
            for file_name, chunk in batch.items():
                write_chunk(file_name, chunk)
                row_counts[file_name.partition(".")[0]] += chunk.row_count
            on_progress(min(batch_number * _STAYS_PER_BATCH, stay_count), stay_count)
    return dict(row_counts)


def _iter_batches(stay_count: int, seed: int, convert: Converter) -> Iterator[dict[str, FileChunk]]:
    """Yield the serialized batches of `stay_count` stays in order. Few are prefetched, to bound memory use."""

    def draw_batch(first_stay_index: int) -> dict[str, FileChunk]:
        tables = draw_tables(min(_STAYS_PER_BATCH, stay_count - first_stay_index), first_stay_index, seed)
        return {name: FileChunk.from_rows(name, rows) for name, rows in convert(tables, first_stay_index).items()}

    thread_count = min(pl.thread_pool_size(), _MAX_THREAD_COUNT)
    pending: deque[Future[dict[str, FileChunk]]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        for first_stay_index in range(0, stay_count, _STAYS_PER_BATCH):
            pending.append(pool.submit(draw_batch, first_stay_index))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _publish_tables(staging_directory: Path, out: Path, names: list[str], old_names: list[str], command: str) -> None:
    """Replace `old_names` in `out` with `names` from `staging_directory`, and record `command` in the marker file."""
    # Every old entry is moved out first, so that an interruption cannot leave a mix of old and new tables.
    for name in old_names:
        (out / name).rename(staging_directory / f"old-{name}")
    lines = ["These records are generated and describe no real patient.", command]
    if tuple(names) != _MIMIC_DIRECTORIES:
        lines.append(_ENTRY_PREFIX + " ".join(names))
    (out / GENERATED_MARKER).write_text("\n".join(lines) + "\n")
    for name in names:
        (staging_directory / name).rename(out / name)
