"""Runs a notebook from top to bottom, with the few names that Databricks gives it."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib
from matplotlib.figure import Figure

from icuflow.execution.session import get_spark_session

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def run_notebook(name, **widget_values):
    """Run a notebook, and return what it displayed, as HTML or figures."""
    defaults, outputs = {}, []

    def declare_widget(widget, default, *_):
        defaults[widget] = default

    def display(value):
        value = value.toPandas() if hasattr(value, "toPandas") else value
        outputs.append(value if isinstance(value, Figure) else value._repr_html_())

    widgets = SimpleNamespace(
        text=declare_widget, dropdown=declare_widget, get=lambda key: str(widget_values.get(key, defaults[key]))
    )
    namespace = {"dbutils": SimpleNamespace(widgets=widgets), "display": display, "displayHTML": outputs.append}
    matplotlib.use("agg")
    runpy.run_path(str(NOTEBOOKS / f"{name}.py"), namespace | {"spark": get_spark_session(delta=True)})
    assert set(widget_values) <= set(defaults)
    return outputs


def save_outputs(name, outputs):
    """Write `outputs` to `name`.json in the working directory. A figure becomes a PNG file and its axis labels."""
    texts = list(outputs)
    for index, figure in enumerate(outputs):
        if isinstance(figure, Figure):
            figure.savefig(f"{name}-{index}.png", bbox_inches="tight")
            texts[index] = " ".join(label.get_text() for axes in figure.axes for label in axes.get_yticklabels())
    Path(f"{name}.json").write_text(json.dumps(texts))


if __name__ == "__main__":
    for notebook_name, values in json.loads(sys.argv[1]).items():
        save_outputs(notebook_name, run_notebook(notebook_name, **values))
    print(type(get_spark_session(delta=True)).__module__)
