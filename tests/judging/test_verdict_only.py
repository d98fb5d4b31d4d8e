"""Judges that give only verdicts, after their matches have been saved."""

import pyarrow as pa
import pytest

import rankjudge
from rankjudge.analysis import open_study
from rankjudge.analysis.audit import audit
from rankjudge.analysis.report import write_report
from rankjudge.core.records import VERDICT_ONLY
from rankjudge.judging.matching import pair_labels, scored_matches
from rankjudge.judging.saving import save_matches
from rankjudge.readers.runs import RunFolder
from rankjudge.readers.taxonomy_files import default_taxonomy
from tests.support.pairs import make_pairs

PAIRS = make_pairs(12)


def verdicts(judge, choose, status="ok"):
    identity = {"judge": judge, "protocol": VERDICT_ONLY, "status": status}
    return scored_matches([identity | pair_labels(p) | {"verdict": choose(p)} for p in PAIRS])


@pytest.mark.parametrize("others", [[], ["baseline:first", "baseline:longer"]])
def test_only_their_verdicts_are_ranked_reported_and_released(tmp_path, others):
    both = [
        verdicts("right", lambda pair: pair.label.verdict),
        verdicts("second", lambda pair: "B"),
    ]
    run = tmp_path / "run"
    save_matches(RunFolder(run), PAIRS, default_taxonomy(), {}, pa.concat_tables(both))
    if others:
        rankjudge.judge(run, others)
    release = rankjudge.make_release(run, version="1.0.0", out=tmp_path / "release")

    assert bool(release.ratings) == bool(others)
    for source in (run, release):
        row = rankjudge.rate(source, criterion="verdict")["right"]
        assert (row.accuracy, row.scored, row.joint_accuracy) == (1, 12, None)
        study = open_study(source, criterion="verdict")
        assert "accuracy_by_type" not in write_report(study, tmp_path / "report.html")
        assert len(audit(study).suspects) == 12
        if others:
            assert rankjudge.rate(source)["right"].flags == ("unscored",)
        else:
            with pytest.raises(rankjudge.InputError, match="rated by: verdict"):
                rankjudge.rate(source)


def test_a_verdict_wins_over_a_failed_try_at_the_same_match():
    tries = [
        verdicts("rm", lambda pair: None, "error"),
        verdicts("rm", lambda pair: pair.label.verdict),
    ]
    assert rankjudge.rate(tries, criterion="verdict")["rm"].scored == 12


def test_an_invalid_verdict_counts_against_verdicts_alone():
    panel = rankjudge.judge(PAIRS).matches
    matches = pa.concat_tables([panel, verdicts("jury", lambda pair: None, "invalid")])
    row = rankjudge.rate(matches)["jury"]
    assert (row.scored, row.verdict_accuracy) == (0, 0)
