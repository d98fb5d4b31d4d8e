"""The metric Space's page: a file of predictions on the starter in, the metric's result out."""

from pathlib import Path
from typing import Any

from rankjudge.core.errors import InputError
from rankjudge.metric.uploads import MOST_MEGABYTES, score_file
from rankjudge.readers.sources import open_source


def launch() -> None:
    import gradio as gr

    def compute(path: str | None) -> dict[str, Any]:
        if not path:
            return {"error": "Choose a file first."}
        try:
            return score_file(Path(path), open_source("starter"))
        except InputError as error:
            return {"error": str(error)}

    gr.Interface(
        compute,
        gr.File(label=f"Predictions (CSV, JSON Lines or Parquet, up to {MOST_MEGABYTES} MB)"),
        gr.JSON(label="Result"),
        title="rankjudge metric",
        description="Score a judge on the starter benchmark. Each row needs `pair_id`, and either "
        "the raw `reply` or `verdict`, `flawed_round` and `failure_type`.",
        api_name="score",
        flagging_mode="never",
        analytics_enabled=False,
    ).launch(max_file_size=f"{MOST_MEGABYTES}mb")
