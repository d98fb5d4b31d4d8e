from pathlib import Path

from rankjudge.space.app import host

host(Path(__file__).parent)
