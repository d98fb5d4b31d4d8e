"""Runs for the Space's tests."""

from dataclasses import replace

from rankjudge import judge
from rankjudge.core.records import Label
from tests.release.sources import agent_logs


def hears_sorry(transcript):
    return "sorry" not in transcript


def misses_odd_orders(transcript):
    """Also flags every order that ends in 4."""
    order = int(transcript.split("order ")[1].split(".")[0])
    passed = order % 10 != 4 and bool("sorry" not in transcript or order % 2)
    return {"passed": passed, "reason": f"Order {order} looks that way."}


def logs(count=60, labelled=40):
    """Orders 0, 3, 6 and so on failed."""
    failed = Label(passed=False, flawed_round=1, failure_type="evasion")
    return [
        replace(log, label=Label() if n >= labelled else log.label if n % 3 else failed)
        for n, log in enumerate(agent_logs(count))
    ]


def gate_run(out, **sizes):
    judge(logs(**sizes), [hears_sorry, misses_odd_orders], out=out, progress=False)
    return out


def label_of(pair):
    return {name: getattr(pair.label, name) for name in ("verdict", "flawed_round", "failure_type")}
