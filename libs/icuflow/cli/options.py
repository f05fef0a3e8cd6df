"""Arguments that several commands share."""

from typing import Annotated

import typer

LakeOption = Annotated[
    str, typer.Option("--lake", help="A path, a URI, or catalog:CATALOG.SCHEMA.", show_default=False)
]
StudyArgument = Annotated[str, typer.Argument(help="A YAML file, or the name of a built-in study.", show_default=False)]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the study, such as samples.every=24h."),
]
RunArgument = Annotated[
    str | None, typer.Argument(help="A study's name or an MLflow run id. By default, the latest finished study.")
]
