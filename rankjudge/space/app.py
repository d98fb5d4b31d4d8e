"""Starting the app: on this machine with `serve`, or as a hosted Space with `host`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import gradio as gr
import orjson

from rankjudge.analysis import style
from rankjudge.core.errors import InputError
from rankjudge.metric.uploads import MOST_MEGABYTES
from rankjudge.readers.files import read_text
from rankjudge.space.layout import Page
from rankjudge.space.publish import SETTINGS
from rankjudge.space.releases import Releases
from rankjudge.space.routes import routes
from rankjudge.space.views import Views, render

LOOPBACK = ("127.0.0.1", "localhost", "::1", "[::1]")


def serve(
    sources: Sequence[str] = ("starter",),
    *,
    host: str = LOOPBACK[0],
    port: int | None = None,
    labels: Path | None = None,
    title: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> gr.Blocks:
    """Start the app and return it. Visitors may label pairs only when `host` is loopback."""
    return _launch(Views(Releases(sources, labels, host in LOOPBACK, columns), title), host, port)


def host(folder: Path) -> None:
    """Run a Space's folder, on the address that Gradio's variables give. Nobody can label."""
    settings = {"sources": ["starter"], "title": None}
    if (folder / SETTINGS).exists():
        settings = orjson.loads(read_text(folder / SETTINGS))
    sources = [
        str(folder / name) if name.startswith("./") else name for name in settings["sources"] or ()
    ]
    blocks = _launch(Views(Releases(sources), str(settings["title"] or "")), None, None)
    print(f"Serving at {blocks.local_url}", flush=True)
    blocks.block_thread()


def _launch(views: Views, address: str | None, port: int | None) -> gr.Blocks:
    blocks = Page(views).blocks
    try:
        blocks.launch(
            server_name=address,
            server_port=port,
            share=False,
            quiet=True,
            inline=False,
            prevent_thread_lock=True,
            ssr_mode=False,
            mcp_server=False,
            enable_monitoring=False,
            run_history=False,
            footer_links=[],
            max_file_size=f"{MOST_MEGABYTES}mb",
            app_kwargs={"routes": routes(views)},
            _frontend=False,  # or Gradio gives up if a busy machine takes 3 s over its own page
            theme=_theme(),
            head=render("head.html.jinja", style=style),
        )
    except OSError as error:
        place = f"{address or 'this host'}{f', port {port}' if port else ''}"
        raise InputError(f"Cannot listen on {place}; choose another --port or --host.") from error
    return blocks


def _theme() -> gr.Theme:
    """System fonts only: Gradio's own themes fetch theirs from another host."""
    fonts = [gr.themes.Font(name.strip(" '")) for name in style.FONT.split(",")]
    theme = gr.themes.Base(primary_hue="blue", font=fonts, font_mono=["ui-monospace", "monospace"])
    colours = {
        "body_background_fill": ("#f6f7fa", "#0e1118"),
        "body_text_color": ("#1c2230", "#e4e8f1"),
        "background_fill_primary": ("#fff", "#161b26"),
        "block_background_fill": ("#fff", "#161b26"),
        "input_background_fill": ("#fff", "#161b26"),
        "block_title_text_color": ("#5d6779", "#9aa4b6"),
        "input_placeholder_color": ("#737d8f", "#808a9c"),
        "border_color_primary": ("#e3e6ee", "#272e3d"),
        "input_border_color": ("#d9dde7", "#323a4c"),
    }
    settings = {name: light for name, (light, _) in colours.items()}
    settings |= {f"{name}_dark": dark for name, (_, dark) in colours.items()}
    return theme.set(**settings, input_border_width="1px", input_radius="8px", block_radius="12px")
