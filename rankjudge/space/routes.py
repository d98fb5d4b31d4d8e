"""What the page fetches by plain links: downloads, slow analyses and the chart library."""

from collections.abc import Callable
from dataclasses import fields
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    PlainTextResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Route

from rankjudge.core.errors import InputError
from rankjudge.space import entries
from rankjudge.space.releases import Release
from rankjudge.space.views import Filters, Views


def routes(views: Views) -> list[Route]:
    def with_pairs(request: Request) -> Release:
        if not (release := views.releases[request.query_params.get("release")]).pairs:
            raise InputError("This release has no conversations.")
        return release

    def leaderboard(request: Request) -> Response:
        sheet = views.leaderboard_csv(_filters(request), request.query_params.get("search", ""))
        return Response(sheet, media_type="text/csv", headers=_saved_as("leaderboard.csv"))

    def section(request: Request) -> Response:
        html = views.section(_filters(request), request.query_params.get("name", ""))
        return HTMLResponse(html, headers={"Cache-Control": "no-store"})

    def pairs(request: Request) -> Response:
        lines, headers = entries.pair_lines(with_pairs(request)), _saved_as("pairs.jsonl")
        return StreamingResponse(lines, media_type="application/jsonl", headers=headers)

    def requests(request: Request) -> Response:
        release, scratch = with_pairs(request), TemporaryDirectory()
        model = request.query_params.get("model", "")
        file = entries.write_requests(release, model, Path(scratch.name))
        done = BackgroundTask(scratch.cleanup)
        return FileResponse(file, filename=f"requests{file.suffix}", background=done)

    def plotly(request: Request) -> Response:
        script = files("plotly") / "package_data" / "plotly.min.js"
        return FileResponse(str(script), headers={"Cache-Control": "max-age=86400"})

    handlers = {
        "/download/leaderboard.csv": leaderboard,
        "/download/pairs.jsonl": pairs,
        "/download/requests": requests,
        "/analyses/section": section,
        "/charts/plotly.js": plotly,
    }
    return [Route(path, _explaining(handler)) for path, handler in handlers.items()]


def _filters(request: Request) -> Filters:
    return Filters(*(request.query_params.get(field.name, "") for field in fields(Filters)))


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _explaining(handler: Callable[[Request], Response]) -> Callable[[Request], Response]:
    def respond(request: Request) -> Response:
        try:
            return handler(request)
        except InputError as error:
            return PlainTextResponse(str(error), 400, {"X-Content-Type-Options": "nosniff"})

    return respond
