"""From a matches table to a leaderboard."""

from rankjudge.leaderboard.build import place, rate
from rankjudge.leaderboard.comparisons import Comparison
from rankjudge.leaderboard.ratings import Ratings
from rankjudge.leaderboard.standings import Standing

__all__ = ["Comparison", "Ratings", "Standing", "place", "rate"]
