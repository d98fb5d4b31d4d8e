"""docs/probe.md, with a tiny model and a small panel in place of the real ones."""

from pathlib import Path

from tests.support.hub_server import USER, HubServer
from tests.support.manual import follow


def test_its_commands_run(cli, judged, tiny_recipe, tmp_path):
    swaps = {
        "--recipe cpu": f"--recipe {tiny_recipe} --out runs/starter-probe-cpu",
        " starter ": f" {judged} ",
        "--limit 4": "--limit 4 --out runs/adapter",
        "OWNER": USER,
    }
    with HubServer() as hub:
        ran = follow("docs/probe.md", cli, swaps, hub.env(tmp_path / "hf"), check_output=False)
    assert ran == ["probe", "probe", "judge", "publish"]
    assert Path("runs/starter-probe-cpu/chart.html").exists()
