"""Starting the leaderboard, and visiting it or a report in Chromium."""

import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 120  # seconds for any one step, which only a failure or a very busy machine uses

# Each label that leaves its chart, or touches the next one down.
_CLIPPED = """[...document.querySelectorAll('.chart')].flatMap(chart => {
  const frame = chart.getBoundingClientRect();
  return [...chart.querySelectorAll('text')].filter(text => {
    const box = text.getBoundingClientRect();
    const next = text.closest('.ytick')?.nextSibling?.getBoundingClientRect();
    const overlap = next ? Math.min(box.bottom, next.bottom) - Math.max(box.top, next.top) : 0;
    return box.width && (box.left < frame.left - 1 || box.right > frame.right + 1
      || box.top < frame.top - 1 || box.bottom > frame.bottom + 1 || overlap > 2);
  }).map(text => chart.ariaLabel + ': ' + text.textContent);
})"""
_DRAWN = """[...document.querySelectorAll('.chart, [data-later]')].every(part => !part.offsetParent
  || part.querySelector('.xtick') && part.querySelector('svg').clientWidth === part.offsetWidth)"""


@contextmanager
def served(*sources, **settings):
    """The app in this process, which starts far sooner than the command does."""
    from rankjudge.space.app import serve

    app = serve([*map(str, sources)], **settings)
    try:
        yield app.local_url
    finally:
        app.close(verbose=False)


@contextmanager
def files_served(folder):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = partial(Quiet, directory=Path(folder).resolve())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def serving(*arguments, command=(sys.executable, "-m", "rankjudge", "serve"), **options):
    """Yields the address that the command says it serves at."""
    # A file, since a pipe that nobody reads would stop the server once it was full.
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        line, deadline = [*command, *map(str, arguments)], time.monotonic() + 3 * PATIENCE
        with subprocess.Popen(line, stdout=output, stderr=output, **options) as process:
            try:
                while not (found := re.search(rb"Serving at (\S+)\s", log.read_bytes())):
                    assert process.poll() is None and time.monotonic() < deadline
                    time.sleep(0.02)
                yield found[1].decode()
            except Exception as error:
                error.add_note(f"The server wrote:\n{log.read_text(errors='replace')}")
                raise
            finally:
                process.terminate()


class Visitor:
    """A page with its own session. `faults` gathers script errors and requests to other hosts."""

    def __init__(self, browser, url, query="", width=1360, height=900, **settings):
        context = browser.new_context(viewport={"width": width, "height": height}, **settings)
        self.page = context.new_page()
        self.page.set_default_timeout(1000 * PATIENCE)
        self.faults = []

        def refuse(route):
            self.faults.append(route.request.url)
            route.abort()

        def note_blocked(message):
            if "Content Security Policy" in message.text:
                self.faults.append(message.text)

        self.page.route(re.compile(f"^(?!{re.escape(url)})"), refuse)
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("console", note_blocked)
        self.page.goto(url + query)
        self.shown("article, .notice").first.wait_for()

    def shown(self, selector):
        return self.page.locator(selector).filter(visible=True)

    def settled(self):
        """Waits for the page that the address names, and for every change to be saved."""
        self.page.wait_for_function(
            "() => !document.querySelector('[aria-busy]') && !localStorage.length"
        )
        return self

    def open(self, tab):
        self.page.locator("nav").get_by_role("link", name=tab, exact=True).click()
        self.settled()

    def choose(self, menu, option):
        self.page.get_by_label(menu, exact=True).select_option(label=option)
        self.settled()

    def chosen(self, menu):
        return self.page.get_by_label(menu, exact=True).locator("option:checked")

    def press(self, keys):
        for key in keys:
            self.page.keyboard.press(key)

    def hold(self, pattern):
        """Keeps the next such request waiting, until the function that is returned is called."""
        held = []
        self.page.route(pattern, lambda route: held.append(route), times=1)

        def release():
            while not held:
                self.page.wait_for_timeout(10)
            held[0].continue_()

        return release

    def charts_drawn(self):
        self.shown(".chart").first.wait_for()
        self.page.wait_for_function(f"() => {_DRAWN}")

    def clipped(self):
        self.charts_drawn()
        return self.page.evaluate(_CLIPPED)

    def download(self, link):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=link).click()
        return started.value.path().read_text(encoding="utf-8-sig")

    def upload(self, *paths):
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_label("Answers").click()
        chooser.value.set_files(paths)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the browser tests need `chromium` on PATH")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a page. None may raise a script error or ask another host for anything."""
    visitors = []

    def open_page(*arguments, **settings):
        visitors.append(Visitor(browser, *arguments, **settings))
        return visitors[-1]

    yield open_page
    for visitor in visitors:
        visitor.page.context.close()
    assert not [fault for visitor in visitors for fault in visitor.faults]
