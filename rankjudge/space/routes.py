"""What the browser asks of the server: pages, downloads, uploads and labels."""

import shutil
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Form, Request, UploadFile
from fastapi.responses import (
    FileResponse,
    HTMLResponse,
    PlainTextResponse,
    Response,
    StreamingResponse,
)
from fastapi.routing import APIRoute
from starlette.background import BackgroundTask

from rankjudge.core.errors import InputError
from rankjudge.metric.uploads import MOST_MEGABYTES
from rankjudge.space import entries
from rankjudge.space.address import Address
from rankjudge.space.labelling import Change
from rankjudge.space.pages import Pages
from rankjudge.space.releases import Release

LOOPBACK = ("127.0.0.1", "localhost", "::1", "[::1]")
_FRESH = {"Cache-Control": "no-store"}


class _Guarded(APIRoute):
    """Refuses a large upload before reading it, and answers an `InputError` with its message."""

    def get_route_handler(self) -> Callable[[Request], Awaitable[Response]]:  # type: ignore[override]
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            size = request.headers.get("content-length", "inf" if request.method == "POST" else "0")
            try:
                if float(size) > (MOST_MEGABYTES + 1) << 20:
                    raise InputError(f"An upload holds at most {MOST_MEGABYTES} MB.")
                return await handle(request)
            except InputError as error:
                return PlainTextResponse(str(error), 400, {"X-Content-Type-Options": "nosniff"})

        return guarded


def routes(pages: Pages) -> APIRouter:
    router, shell = APIRouter(route_class=_Guarded), pages.shell()

    def chosen(release: str = "") -> Release:
        return pages.releases[release]

    Chosen = Annotated[Release, Depends(chosen)]

    @router.api_route("/", methods=["GET", "HEAD"])
    async def start() -> Response:
        # Only a page on this machine may frame one whose keys write files.
        local = {"Content-Security-Policy": "frame-ancestors http://127.0.0.1:* http://localhost:*"}
        return HTMLResponse(shell, headers=local if pages.releases.labelling else None)

    @router.get("/page")
    def page(request: Request) -> Response:
        return HTMLResponse(pages.page(Address.of(request.query_params)), headers=_FRESH)

    @router.get("/later")
    def later(request: Request) -> Response:
        return HTMLResponse(pages.later(Address.of(request.query_params)), headers=_FRESH)

    @router.get("/plotly.js")
    def plotly() -> Response:
        script = files("plotly") / "package_data" / "plotly.min.js"
        return FileResponse(str(script), headers={"Cache-Control": "max-age=86400"})

    @router.get("/download/pairs.jsonl")
    def items(release: Chosen) -> Response:
        return StreamingResponse(entries.item_lines(release), media_type="application/jsonl")

    @router.get("/download/answers.csv")
    def template(release: Chosen) -> Response:
        return Response(entries.template(release), media_type="text/csv")

    @router.get("/download/requests")
    def requests(release: Chosen, model: str = "") -> Response:
        scratch = TemporaryDirectory()
        file = entries.write_requests(release, model, Path(scratch.name))
        done = BackgroundTask(scratch.cleanup)
        return FileResponse(file, filename=f"requests{file.suffix}", background=done)

    @router.post("/place")
    def place(
        release: Chosen,
        answers: list[UploadFile],
        name: Annotated[str, Form()] = "",
        model: Annotated[str, Form()] = "",
    ) -> Response:
        with TemporaryDirectory() as scratch:
            paths = [_saved(upload, Path(scratch, str(n))) for n, upload in enumerate(answers)]
            try:
                placed = entries.place_upload(release, paths, name, model)
            except InputError as error:
                message = str(error)
                for path in paths:
                    message = message.replace(str(path), path.name)
                raise InputError(message) from None
        return HTMLResponse(pages.placement(release, placed))

    if pages.releases.labelling:
        router.post("/save", dependencies=[Depends(_from_this_page)])(_saver(pages))
    return router


def _saver(pages: Pages) -> Callable[..., Response]:
    def save(
        token: str, kind: str, change: Annotated[Change, Body()], release: str = ""
    ) -> Response:
        """Answers with the number of items labelled, or with 409 if the change is not for here."""
        here = pages.releases[release] if release in pages.releases.names else None
        if not here or token != here.token or change.pair not in here:
            return Response(status_code=409)
        try:
            if kind == "audit":
                here.save_audit(change)
            elif change.pair in here.items:
                here.labelled.save(here.items[change.pair], change)
        except OSError as error:
            file = here.sheet if kind == "audit" else here.labelled.path
            raise InputError(f"Cannot write {file}: {error.strerror}.") from error
        return PlainTextResponse(str(len(here.labelled.done(here.items))))

    return save


def _from_this_page(request: Request) -> None:
    """Any site that is open in the same browser can send a request to loopback."""
    own = f"{request.url.scheme}://{request.url.netloc}"
    if request.url.hostname not in LOOPBACK or request.headers.get("origin", own) != own:
        raise InputError("Labels are taken only from this page, opened on loopback.")


def _saved(upload: UploadFile, folder: Path) -> Path:
    path = folder / (Path(upload.filename or "").name.lstrip(".")[-60:].replace("\0", "") or "file")
    folder.mkdir()
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path
