"""A release of format 2 always opens whole."""

from pathlib import Path

import datasets

from rankjudge import make_release, rate
from rankjudge.readers.sources import open_source
from rankjudge.release.folder import read_release
from tests.release.sources import rows

RELEASE = Path(__file__).parents[1] / "fixtures" / "format-2" / "release"


def test_it_opens_whole():
    manifest, _ = read_release(RELEASE)
    items = {item.item_id: item for item in open_source(RELEASE).items}
    assert (len(items), sum(item.is_pair for item in items.values())) == (13, 6)
    assert items["log-00"].conversations[0][2]["tool_calls"][0]["function"]["name"] == "refund"
    assert [items[f"log-0{n}"].label.passed for n in (0, 1, 6)] == [False, True, None]
    assert items["pair-0000A"].twin_id == items["pair-0000B"].twin_id == "twin-pair-0000"
    assert rate(RELEASE)["passes"].miss_rate == 1
    make_release(RELEASE, version="1.0.0", out="again")
    for name, config in manifest["configs"].items():
        loaded = datasets.load_dataset(str(RELEASE), name, split="test", cache_dir="cache")
        assert len(loaded) == config["rows"]
        for earlier, row in zip(rows(RELEASE, name), rows("again", name), strict=True):
            assert earlier.items() <= row.items()
