"""The Gradio page: its controls, and which view each change asks for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr
import orjson

from rankjudge.core.errors import InputError
from rankjudge.metric.uploads import MOST_MEGABYTES
from rankjudge.readers.table_files import TABLE_SUFFIXES
from rankjudge.space.entries import place_upload
from rankjudge.space.explorer import ORDERS, SUBSETS
from rankjudge.space.views import Filters, Views, notice

Values = dict[Any, Any]  # by component, as Gradio passes and takes them

_CRITERIA = {
    "joint": "Joint",
    "verdict-round": "Verdict, round",
    "verdict": "Verdict",
}
_METHODS = [("Calibrated", "calibrated"), ("As in the paper", "paper")]
# The value never meets Gradio's templates; space.js puts it on the page.
_MOUNT = "rankjudge.mount({element, props, watch, server, trigger})"


@dataclass(frozen=True)
class _Tab:
    tab: gr.Tab
    controls: list[Any]
    panels: list[gr.HTML]
    draw: Callable[[Filters, Values, dict[str, Any]], list[str]]


class Page:
    """One event redraws the open tab, whatever changed. Closed tabs cost nothing."""

    def __init__(self, views: Views) -> None:
        self.views = views
        releases = views.releases
        title = views.title or "RankJudge leaderboard"
        self.blocks = gr.Blocks(
            title=title, analytics_enabled=False, fill_width=True, delete_cache=(600, 3600)
        )
        with self.blocks:
            self.visit = gr.State({})  # the release and the pair that this visitor has open
            self.header = _panel(views.header())
            with gr.Row(elem_classes="controls", elem_id="filters"):
                self.release = _menu("Release", releases.names)
                self.domain, self.criterion = _menu("Domain"), _menu("Criterion")
                self.method = _menu("Method", _METHODS)
            with gr.Tabs() as self.tabs:
                self.by_id = {
                    "leaderboard": self._leaderboard(),
                    "bias": self._analyses("Cost & bias", "bias", "Cost", "Failures", "Biases"),
                    "errors": self._analyses("Misses", "errors", "Errors"),
                    "judges": self._judges(),
                    "pairs": self._pairs(),
                    "benchmark": self._analyses("Benchmark", "benchmark", "Pairs", "Stability"),
                    "score": self._score(),
                }
            for menu, settings in self._menus(releases.names[0]).items():
                menu.choices, menu.value = settings["choices"], settings["value"]
                menu.visible = settings["visible"]
            self._connect()

    def _leaderboard(self) -> _Tab:
        with gr.Tab("Leaderboard", id="leaderboard") as tab:
            with gr.Row(elem_classes="controls"):
                hint = "Search judges; separate several with commas"
                search = _box("Search judges", hint, show_label=False)
            panel = _panel()
        return _Tab(tab, [search], [panel], lambda f, v, _: [self.views.leaderboard(f, v[search])])

    def _analyses(self, name: str, key: str, *sections: str) -> _Tab:
        """The last section is the one that refits many times."""
        *first, later = sections
        with gr.Tab(name, id=key) as tab:
            panel = _panel()
        return _Tab(tab, [], [panel], lambda f, *_: [self.views.analyses(f, first, later=later)])

    def _judges(self) -> _Tab:
        with gr.Tab("Judges", id="judges") as tab:
            with gr.Row(elem_classes="controls"):
                self.judge, self.other = _menu("Judge", wide=True), _menu("Against", wide=True)
            panel = _panel()

        def draw(filters: Filters, values: Values, _: dict[str, Any]) -> list[str]:
            judges = values[self.judge], values[self.other]
            return [self.views.analyses(filters, ["Judges"], *judges)]

        return _Tab(tab, [self.judge, self.other], [panel], draw)

    def _pairs(self) -> _Tab:
        def save_label(given: dict[str, str]) -> str:
            try:
                release = self.views.releases[given["release"]]
                release.save_label(given["pair"], given["label"] or None, given["note"])
            except (InputError, OSError) as error:
                return f"Not saved: {error}"
            return f"Saved to {release.sheet}."

        with gr.Tab("Pairs", id="pairs") as tab:
            with gr.Row(elem_classes="controls"):
                controls = {
                    "search": _box("Search pairs", "An id, or words"),
                    "failure_type": _menu("Failure type"),
                    "missed_by": _menu("Missed by"),
                    "subset": _menu("Show", list(SUBSETS)),
                    "order": _menu("Order", list(ORDERS)),
                }
            with gr.Row(elem_id="explorer"):
                savers = [save_label] if self.views.releases.labelling else []
                panels = [_panel(), _panel(server_functions=savers)]
        self.failure_type, self.missed_by = controls["failure_type"], controls["missed_by"]

        def draw(filters: Filters, values: Values, action: dict[str, Any]) -> list[str]:
            wanted = {name: values[control] or "" for name, control in controls.items()}
            visit, question = values[self.visit], (filters.release, filters.domain, wanted)
            if not action and visit.get("question") == question:
                action = {"pair": visit["pair"]}
            page, pair_id = int(action.get("page", 0)), str(action.get("pair", ""))
            listed, pair_id = self.views.pair_list(filters, page, pair_id, **wanted)
            visit.update(question=question, pair=pair_id)
            # Gradio ignores a value that it already has, though a label has since changed the page.
            mark = f"<!-- {self.views.releases[filters.release].label_readings} -->"
            return [listed + mark, _or_notice(self.views.pair, filters, pair_id) + mark]

        return _Tab(tab, list(controls.values()), panels, draw)

    def _score(self) -> _Tab:
        with gr.Tab("Score my judge", id="score") as tab:
            with gr.Row(elem_id="entry"):
                steps = _panel()
                with gr.Column(elem_classes="controls", min_width=280):
                    name = _box("Your judge's name", "Optional")
                    model = _box("Model id, for batches", "As your batch service spells it")
                    upload = gr.File(
                        label=f"Up to {MOST_MEGABYTES} MB a file",
                        file_count="multiple",
                        file_types=list(TABLE_SUFFIXES),
                        height=170,
                    )
            result = _panel()

        def placed(files: list[str], release: str, name: str, model: str) -> str:
            found = place_upload(self.views.releases[release], [*map(Path, files)], name, model)
            return self.views.placement(found)

        def score(files: list[str] | None, release: str, name: str, model: str) -> str:
            return _or_notice(placed, files, release, name or "", model or "") if files else ""

        triggers = [
            upload.change,
            self.release.change,
            name.submit,
            name.blur,
            model.submit,
            model.blur,
        ]
        if self.views.releases.labelling:  # a label moves the placement
            triggers.append(tab.select)
        gr.on(triggers, score, [upload, self.release, name, model], result, **_EVENT)

        def draw(filters: Filters, values: Values, _: dict[str, Any]) -> list[str]:
            return [self.views.instructions(filters.release, values[model] or "")]

        return _Tab(tab, [model], [steps], draw)

    def _menus(self, name: str, values: Values | None = None) -> Values:
        """The menus that depend on the release. A choice that it also offers is kept."""
        release = self.views.releases[name]

        def menu(own: Any, names: list[str], everything: str = "", default: int = 0) -> Values:
            choices = [(everything, "")] * bool(everything) + [(name, name) for name in names]
            if own is self.criterion:
                choices = [(_CRITERIA[name], name) for name in names]
            offered: list[str | None] = [value for _, value in choices] or [None]
            chosen = values[own] if values else None
            value = chosen if chosen in offered else offered[min(default, len(offered) - 1)]
            return {own: gr.update(choices=choices, value=value, visible=len(names) > 1)}

        return (
            menu(self.domain, release.domains, "All domains")
            | menu(self.criterion, release.criteria)
            | menu(self.judge, release.judges)
            | menu(self.other, release.judges, default=1)
            | menu(self.failure_type, self.views.explorer(release).types, "All types")
            | menu(self.missed_by, release.judges, "No filter")
        )

    def _connect(self) -> None:
        """A visitor's changes share one listener, so that no late answer undoes a later one."""
        tabs, shown = self.by_id, gr.Textbox("leaderboard", label="Tab", visible="hidden")
        # The last click in a panel is a value, since an event that had to wait loses its data.
        clicked = gr.Textbox("{}", label="Clicked", visible="hidden")
        filters = [self.release, self.domain, self.criterion, self.method]
        controls = [*filters, *(control for tab in tabs.values() for control in tab.controls)]
        panels = [panel for tab in tabs.values() for panel in tab.panels]

        def redraw(values: Values, request: gr.Request) -> Values:
            visit = values[self.visit]
            updates: Values = {}
            action = (
                orjson.loads(values[clicked]) if values[clicked] != visit.get("clicked") else {}
            )
            if not visit:  # the page has just opened, perhaps from a link
                asked = dict(request.query_params)
                if asked.get("release") in self.views.releases.names:
                    values[self.release] = updates[self.release] = asked["release"]
                if "pair" in asked:
                    values[shown] = updates[shown] = "pairs"
                    updates[self.tabs], action = gr.Tabs(selected="pairs"), {"pair": asked["pair"]}
            tab, name = tabs[values[shown]], values[self.release]
            visit["clicked"] = values[clicked]
            try:
                menus = self._menus(name, values)
                values |= {menu: update["value"] for menu, update in menus.items()}
                if visit.get("release") != name:
                    updates |= menus | {self.header: self.views.header(name)}
                    visit["release"] = name
                # Our own updates come back as changes, and a redraw would wipe a half-typed note.
                state = [values[control] for control in (shown, clicked, *controls)]
                if state == visit.get("drawn"):
                    return {self.header: gr.skip()}
                visit["drawn"] = state
                drawn = tab.draw(Filters(*(values[menu] or "" for menu in filters)), values, action)
            except InputError as error:
                visit["drawn"] = None
                drawn = [""] * (len(tab.panels) - 1) + [notice(str(error))]
            return updates | dict(zip(tab.panels, drawn, strict=True))

        for key, tab in tabs.items():
            tab.tab.select(None, outputs=shown, js=f"() => '{key}'", api_visibility="private")
        clicks = [panel.click for panel in panels]
        gr.on(clicks, None, outputs=clicked, js="() => rankjudge.clicked", api_visibility="private")
        # A text box's `input` comes before its value; a menu's `change` also follows our updates.
        changes = [c.change if isinstance(c, gr.Textbox) else c.input for c in controls]
        menus = self._menus(self.views.releases.names[0])
        inputs = {shown, clicked, self.visit, *controls}
        outputs = {shown, self.tabs, self.header, self.release, *menus, *panels}
        triggers = [self.blocks.load, shown.change, clicked.change, *changes]
        # An event that waited holds the last release's choices. `_menus` replaces them, where
        # Gradio's own check would drop the event and show the name as markup.
        gr.on(triggers, redraw, inputs, outputs, preprocess=False, **_EVENT)


_EVENT: dict[str, Any] = {
    "trigger_mode": "always_last",
    "show_progress": "hidden",
    "api_visibility": "undocumented",
    "concurrency_limit": 4,
}


def _or_notice(view: Callable[..., str], *arguments: Any) -> str:
    """Gradio's own error messages are rendered as markup, so ours go on the page as text."""
    try:
        return view(*arguments)
    except InputError as error:
        return notice(str(error))


def _panel(html: str = "", **settings: Any) -> gr.HTML:
    return gr.HTML(
        html,
        html_template="",
        js_on_load=_MOUNT,
        apply_default_css=False,
        elem_classes="panel-host",
        **settings,
    )


def _menu(label: str, choices: list[Any] | None = None, wide: bool = False) -> gr.Dropdown:
    return gr.Dropdown(
        choices or [],
        label=label,
        interactive=True,
        filterable=wide,
        min_width=260 if wide else 140,
    )


def _box(label: str, hint: str, show_label: bool = True) -> gr.Textbox:
    return gr.Textbox(
        "", label=label, placeholder=hint, show_label=show_label, max_lines=1, min_width=140
    )
