"""Starting the app: on this machine with `serve`, or as a hosted Space with `host`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import gradio as gr
import orjson

from rankjudge.core.errors import InputError
from rankjudge.readers.files import read_text
from rankjudge.space.address import Address
from rankjudge.space.pages import Pages
from rankjudge.space.publish import SETTINGS
from rankjudge.space.releases import Releases
from rankjudge.space.routes import LOOPBACK, routes

__all__ = ["LOOPBACK", "host", "serve"]


def serve(
    sources: Sequence[str] = ("starter",),
    *,
    host: str = LOOPBACK[0],
    port: int | None = None,
    labels: Path | None = None,
    title: str | None = None,
    columns: Mapping[str, str] | None = None,
    taxonomy: str | Path | None = None,
) -> gr.Blocks:
    """Start the app and return it. Visitors may label only when `host` is loopback."""
    releases = Releases(sources, labels, host in LOOPBACK, columns, taxonomy)
    return _launch(Pages(releases, title), host, port)


def host(folder: Path) -> None:
    """Run a Space's folder, on the address that Gradio's variables give. Nobody can label."""
    settings = {"sources": ["starter"], "title": None}
    if (folder / SETTINGS).exists():
        settings = orjson.loads(read_text(folder / SETTINGS))
    sources = [
        str(folder / name) if name.startswith("./") else name for name in settings["sources"] or ()
    ]
    blocks = _launch(Pages(Releases(sources), str(settings["title"] or "")), None, None)
    print(f"Serving at {blocks.local_url}", flush=True)
    blocks.block_thread()


def _launch(pages: Pages, address: str | None, port: int | None) -> gr.Blocks:
    """Gradio's server mode has no components, which would keep a state of their own."""
    pages.visit(Address())  # a faulty source should stop the start, not a visitor
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # server mode has no argument for it
    server = gr.Server(openapi_url=None)
    server.include_router(routes(pages))
    try:
        server.launch(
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
            max_file_size=1,  # of Gradio's own upload route, which nothing here uses
        )
    except OSError as error:
        place = f"{address or 'this host'}{f', port {port}' if port else ''}"
        raise InputError(f"Cannot listen on {place}; choose another --port or --host.") from error
    return server.get_blocks()
