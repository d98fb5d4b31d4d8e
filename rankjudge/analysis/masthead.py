"""What a page says of its study before any result: the task, the counts and the settings."""

from rankjudge.analysis.study import Study

CRITERIA = {
    "joint": ("Joint", "a judge is right only if its verdict, round and failure type all are"),
    "verdict-round": ("Verdict, round", "a judge is right if its verdict and its round both are"),
    "verdict": ("Verdict", "a judge need only choose the better side, or pass or fail rightly"),
}
METHODS = {
    "calibrated": ("Calibrated", "the Elo intervals hold the true value about 95% of the time"),
    "paper": ("As in the paper", "the publication's fit, whose Elo intervals are too narrow"),
}


def task(study: Study) -> str:
    results = study.results
    if results.knows("label_verdict") and results.knows("label_round"):
        return (
            "Each pair of conversations hides one flaw. "
            "A judge must find the side, the round and the type."
        )
    if results.knows("label_verdict"):
        return "A judge must choose the better of two conversations."
    return "A judge must pass or fail each conversation." if results.only_singles else ""


def counts(study: Study) -> list[tuple[str, int]]:
    """Of the study's domain."""
    results, unlabelled = study.results, study.ratings.unlabelled
    found = [("Judges", sum(row.scored > 0 for row in study.board) or len(study.board))]
    if results.only_singles:
        found.append(("Labelled", len(study.kept)))
    elif results.knows("correct") or results.knows("correct_verdict"):
        noun = "Items" if results.knows("label_passed") else "Pairs"
        found += [(noun, len(study.kept)), ("Rated", int(study.kept.sum()))]
    if unlabelled and not study.domain:
        found.append(("Unlabelled", unlabelled["items"]))
    if len(results.domains) > 1 and not study.domain:
        found.append(("Domains", len(results.domains)))
    return found


def settings(study: Study) -> list[tuple[str, str]]:
    """The criterion and the method, each with its meaning. Singles are not ranked by Elo."""
    ratings = study.ratings
    if not any(row.scored for row in study.board):
        return []
    if study.results.only_singles:
        return [CRITERIA[ratings.criterion]]
    name, meaning = METHODS[ratings.method]
    cut = f"; the hardest {100 * ratings.trim:g}% of the pairs are cut" * bool(ratings.trim)
    # Results from elsewhere say only "correct", which is rated as joint whatever it meant there.
    known = ratings.criterion != "joint" or study.results.knows("correct_verdict")
    return [CRITERIA[ratings.criterion]] * known + [(name, meaning + cut)]
