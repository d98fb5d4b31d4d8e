"""The dataset card: front matter for `datasets` and the Hub, and a page for people."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import yaml
from pydantic import BaseModel, ConfigDict

from rankjudge.core.text import counted
from rankjudge.generation.cascade import CHECKS, cascade
from rankjudge.leaderboard import Ratings
from rankjudge.models.names import model_key
from rankjudge.readers.audit_labels import AUDIT_MODEL
from rankjudge.release import card_figures, stock_phrases
from rankjudge.release.configs import SPLIT, Config
from rankjudge.release.contents import Contents
from rankjudge.release.shortcuts import Shortcuts

# The Hub refuses a card whose `license` is not on its list; any other is declared as "other".
_HUB_LICENSE = re.compile(
    r"mit|apache-2\.0|bsd-[23]-clause|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|odc-by|odbl|pddl"
    r"|cdla-(permissive-[12]|sharing-1)\.0|[al]?gpl-3\.0|mpl-2\.0|unlicense|unknown"
)
_MARKUP = re.compile(r"[\\`*\[\]<>|#~$&]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= |$)")


class About(BaseModel):
    """What only the release's maker can say. All of it is plain text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    title: str = "A RankJudge benchmark"
    description: str = ""
    license: str = ""
    provenance: tuple[str, ...] = ()  # where the documents come from, and under which licences
    limits: tuple[str, ...] = ()


def render_card(
    about: About,
    version: str,
    content_hash: str,
    configs: Sequence[Config],
    contents: Contents,
    ratings: Ratings | None,
    found: Shortcuts,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["counted"] = counted
    environment.filters["percent"] = lambda share: "n/a" if share is None else f"{share:.1%}"
    items, verification = contents.items, contents.verification
    generators = sorted({item.generator for item in items if item.generator})
    checked = set(verification["pair_id"].to_pylist())
    verified = sum(item.item_id in checked for item in items)
    made = set(verification["check"].unique().to_pylist())
    from_logs = any(build.get("planting") == "logs" for build in contents.builds)
    synthetic = verified == len(items) and not from_logs
    labelled = [i for i in items if i.label.verdict or i.label.passed is not None]
    page = environment.get_template("card.md.jinja").render(
        about=about,
        paragraphs=[text for text in re.split(r"\n\s*\n", about.description) if text],
        version=version,
        configs={config.name: config for config in configs},
        contents=contents,
        items=len(items),
        pairs=sum(item.is_pair for item in items),
        labelled=len(labelled),
        diagnosed=sum(item.label.locates_flaw for item in items),
        verified=verified,
        synthetic=synthetic,
        model_labelled=sum(bool(i.labelled_by) and i.item_id not in checked for i in labelled),
        labellers=sorted({item.labelled_by for item in labelled if item.labelled_by}),
        edited=Counter(sorted(item.edited for item in items if item.edited)),
        twins=sum(bool(item.twin_id) for item in items),
        languages=sorted({item.language for item in items if item.language}),
        documents=len({item.document_id or item.context for item in items if item.context}),
        type_tables=_type_tables(contents),
        checks=[checks for checks in CHECKS.values() if made & checks.keys()],
        cascade=[r for by in (None, "domain", "failure_type") for r in cascade(verification, by)],
        ratings=ratings,
        audit=Counter(contents.labels.values()),
        auditors=sorted(set(contents.audit[AUDIT_MODEL].values())),
        by_person=len(contents.labels) > len(contents.audit[AUDIT_MODEL]),
        label_errors=card_figures.label_errors(contents),
        best=ratings and card_figures.best_judge(contents, ratings),
        bands=card_figures.bands(contents, ratings) if ratings else [],
        shortcuts=found,
        thresholds=stock_phrases,
        generators=generators,
        verifiers=sorted(verification["verifier"].unique().drop_null().to_pylist()),
        self_judges=_generators_among_judges(generators, contents),
    )
    front_matter = _front_matter(about, version, content_hash, configs, synthetic)
    return f"---\n{yaml.safe_dump(front_matter, sort_keys=False, width=1000)}---\n\n{page}"


def _type_tables(contents: Contents) -> list[dict[str, Any]]:
    """For each taxonomy in use, its types and how many items of each domain have them."""
    tables, named = [], dict(contents.taxonomy.others)
    for name, taxonomy in [(None, contents.taxonomy), *named.items()]:
        own = [i for i in contents.items if name == (i.taxonomy if i.taxonomy in named else None)]
        types = Counter(item.label.failure_type for item in own)
        if any(types):
            cells = Counter((item.label.failure_type, item.domain) for item in own)
            counts = {"domains": sorted({i.domain for i in own}), "cells": cells, "types": types}
            tables.append({"name": name, "taxonomy": taxonomy} | counts)
    return tables


def _as_text(value: object) -> str:
    """Whatever the template prints, on one line and with no meaning in Markdown or HTML."""
    text = f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())
    return _MARKUP.sub(r"\\\g<0>", text)


def _front_matter(
    about: About, version: str, content_hash: str, configs: Sequence[Config], synthetic: bool
) -> dict[str, Any]:
    declared = about.license.lower() or "unknown"
    return {
        "pretty_name": " ".join(about.title.split()),
        "license": declared if _HUB_LICENSE.fullmatch(declared) else "other",
        **({"annotations_creators": ["machine-generated"]} if synthetic else {}),
        "task_categories": ["text-classification"],
        "tags": [
            "rankjudge",
            "llm-as-a-judge",
            *(["multi-turn", "synthetic"] if synthetic else []),
        ],
        "configs": [
            {
                "config_name": config.name,
                **({"default": True} if config is configs[0] else {}),
                "version": version,
                # `datasets` caches a folder by its name and these fields, not by its files.
                "description": f"Content {content_hash}",
                "data_files": [{"split": SPLIT, "path": list(config.files)}],
            }
            for config in configs
        ],
        "dataset_info": [{"config_name": c.name, "features": c.features} for c in configs],
    }


def _generators_among_judges(generators: Sequence[str], contents: Contents) -> list[str]:
    """Judges that are a generator, through whichever service and in whichever set-up."""
    models = [build.get("models", {}).get(name) for build in contents.builds for name in generators]
    writers = {model_key(name) for name in [*generators, *models] if name}
    if not contents.matches:
        return []
    rows = contents.matches.table.group_by(["judge", "model"]).aggregate([]).to_pylist()
    return sorted({r["judge"] for r in rows if writers & {model_key(n) for n in r.values() if n}})
