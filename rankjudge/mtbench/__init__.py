"""MT-Bench: answer questions, judge the answers, sum up the results, and compare voters."""

from rankjudge.mtbench.agreement_rates import agreement
from rankjudge.mtbench.answers import answer
from rankjudge.mtbench.ballots import EXPERTS
from rankjudge.mtbench.folder import DEFAULT_FOLDER
from rankjudge.mtbench.judgments import judge
from rankjudge.mtbench.standings import results

__all__ = ["DEFAULT_FOLDER", "EXPERTS", "agreement", "answer", "judge", "results"]
