"""The commands that fetch, generate, ingest and list records."""

import shlex
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from icuflow.cli.options import LakeOption
from icuflow.cli.output import print_line, print_table


def fetch(
    name: Annotated[
        str, typer.Argument(help="physionet-2012, mimic-iv-demo, mimic-iii-demo or eicu-demo.", show_default=False)
    ],
    out: Annotated[Path | None, typer.Option(help="The output directory.", show_default="data/NAME")] = None,
    mirror: Annotated[
        str | None, typer.Option(help="A URL to use instead of https://physionet.org/files.", show_default=False)
    ] = None,
) -> None:
    """Download an open data set from PhysioNet, and check each file's SHA-256.

    Example: icuflow fetch physionet-2012
    """
    from icuflow.sources import download

    dataset = download.find_open_dataset(name)
    directory = out or Path("data", name)
    print_line(f"Licence: {dataset.licence}")
    print_line(f"Please cite {dataset.credit}, and Goldberger et al. 2000 for PhysioNet.")
    paths = download.download_dataset(dataset, directory, mirror or download.PUBLISHER_URL)
    print_line(f"{directory} is complete; files downloaded: {len(paths)}.")
    print_line(f"\nNext: icuflow ingest {dataset.source} {shlex.quote(str(directory))} --lake out/lake")


def synth(
    out: Annotated[Path, typer.Option(help="The output directory.", show_default=False)],
    stays: Annotated[int, typer.Option(help="The number of ICU stays; MIMIC-IV has about 94,000.")] = 2000,
    seed: Annotated[int, typer.Option(help="The same seed and number of stays give the same files.")] = 0,
    format_name: Annotated[str, typer.Option("--format", help="mimic-iv, omop, clif or fhir.")] = "mimic-iv",
) -> None:
    """Write generated records, by default in MIMIC-IV's file format. They describe no real patient.

    Example: icuflow synth --stays 2000 --out out/records
    """
    from icuflow.synthetic.generate import generate

    row_counts = generate(stays, out, seed, format_name)
    print_table(f"Generated records in {out}", ["Table", "Rows"], list(row_counts.items()))
    print_line(f"\nNext: icuflow ingest {format_name} {shlex.quote(str(out))} --lake out/lake")


def ingest(
    source: Annotated[
        str,
        typer.Argument(
            help="omop, clif, fhir, table, mimic-iv, mimic-iii, eicu, physionet-2012, physionet-2019, meds, tongji, "
            "or a plugin's."
        ),
    ],
    path: Annotated[str, typer.Argument(help="A directory, a URI, or catalog:CATALOG.SCHEMA.", show_default=False)],
    lake: LakeOption,
    mapping: Annotated[
        str | None, typer.Option(help="A YAML file of your own codes and concepts, or of your export's tables.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="The attribute of the stays that becomes the site.")] = None,
    stays: Annotated[
        str | None, typer.Option(help="For MIMIC, omop, clif and fhir: icu (the default), or hospital admissions.")
    ] = None,
    lab_delay: Annotated[
        str | None,
        typer.Option(help="For omop, clif and fhir: the delay of a result with no result time; 4h by default."),
    ] = None,
    icu_concepts: Annotated[
        str | None, typer.Option(help="For omop: the concept ids of ICUs, separated by commas.")
    ] = None,
    icu_care_sites: Annotated[
        str | None, typer.Option(help="For omop: the ids or names of care sites that are ICUs, separated by commas.")
    ] = None,
    icu_locations: Annotated[
        str | None, typer.Option(help="For fhir: the ids or names of locations that are ICUs, separated by commas.")
    ] = None,
    date_order: Annotated[str | None, typer.Option(help="For 01/02/2024: day_first or month_first.")] = None,
    decimal_mark: Annotated[str | None, typer.Option(help="For numbers that contain commas: , or .")] = None,
    encoding: Annotated[
        str | None, typer.Option(help="The encoding of text files, such as windows-1252 or utf-16; UTF-8 by default.")
    ] = None,
    time_zone: Annotated[str | None, typer.Option(help="The zone of naive times, such as Europe/Berlin.")] = None,
    extract_time: Annotated[
        str | None, typer.Option(help="The end of open stays; by default the latest non-outlier record.")
    ] = None,
    move_within: Annotated[
        str | None, typer.Option(help="The longest gap between stays that is a move between units; 1h by default.")
    ] = None,
    death_follow_up: Annotated[
        str | None, typer.Option(help="For how long after discharge the records have every death, such as 365d.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace the lake even if that removes stays or events.")
    ] = False,
    append: Annotated[
        bool, typer.Option("--append", help="For table, omop, clif and fhir: add new and corrected records.")
    ] = False,
) -> None:
    """Read records into a lake, clean them, and report the outcome of every row.

    Example: icuflow ingest mimic-iv ~/mimiciv/3.1 --lake out/lake
    """
    from icuflow.cli.ingest_summary import print_ingest_summary
    from icuflow.stages import ingest as stage

    options = {
        "mapping": mapping,
        "site": site,
        "stays": stays,
        "lab_delay": lab_delay,
        "icu_concepts": icu_concepts,
        "icu_care_sites": icu_care_sites,
        "icu_locations": icu_locations,
        "date_order": date_order,
        "decimal_mark": decimal_mark,
        "encoding": encoding,
        "time_zone": time_zone,
        "extract_time": extract_time,
        "move_within": move_within,
        "death_follow_up": death_follow_up,
    }
    options = {name: value for name, value in options.items() if value is not None}
    print_ingest_summary(stage.ingest(source, path, lake, replace, append, **options))
    print_line(f"\nNext: icuflow train STUDY --lake {shlex.quote(lake)}")


def concepts(
    search: Annotated[
        str, typer.Argument(help="Text to find in a concept's name, meaning or topic.", show_default=False)
    ] = "",
    source: Annotated[str | None, typer.Option(help="Only the concepts of this source.", show_default=False)] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print one Markdown table.")] = False,
) -> None:
    """List the concepts that a study can name, with their units, plausible ranges and sources.

    Example: icuflow concepts pressure --source eicu
    """
    from icuflow.sources.concept_listing import HEADER, as_markdown, list_concepts

    entries = list_concepts(search, source)
    if markdown:
        print_line(as_markdown(entries))
        return
    for topic, group in groupby(entries, lambda entry: entry.topic):
        print_table(topic.replace("-", " ").capitalize(), HEADER, [entry.row for entry in group])
    print_line(f"\nConcepts: {len(entries)}." if entries else "No concept matches. `icuflow concepts` lists them all.")
