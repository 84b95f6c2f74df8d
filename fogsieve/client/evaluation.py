"""Predictions set against the labels that their files came with."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from fogsieve import labels
from fogsieve.client.inputs import Source
from fogsieve.replies import ClassScore, Evaluation, Mistake, NodeHead, Rejection, Result

WORST_FILES = 10


def with_truth(
    files: Sequence[Source], results: Sequence[Result]
) -> Iterator[tuple[str | None, Result]]:
    """Each result of one request with its true label. An archive gives many results."""
    if [file.name for file in files] == [result["name"] for result in results]:
        yield from zip((file.label for file in files), results, strict=True)
        return
    for file in files:
        prefix = file.name + "/"
        own = [r for r in results if r["name"] == file.name or r["name"].startswith(prefix)]
        yield from ((file.label, result) for result in own)


def sort_out(
    answers: Iterable[tuple[str | None, Result]],
) -> tuple[list[tuple[str, Result]], list[Rejection]]:
    """The answers that can be scored, and the rest with the reason."""
    scored: list[tuple[str, Result]] = []
    rejected: list[Rejection] = []
    for truth, result in answers:
        if truth and "error" not in result:
            scored.append((truth, result))
        else:
            reason = result.get("error", "it has no label and is not in a class folder")
            rejected.append({"name": result["name"], "reason": reason})
    return scored, rejected


def score(
    answers: Sequence[tuple[str, Result]], rejected: list[Rejection], head: NodeHead | None
) -> Evaluation:
    """A renamed or merged class counts under its present name; one never taught, as wrong."""
    present = head["labels"] if head else []
    names = (head["aliases"] if head else {}) | {labels.key(name): name for name in present}
    guesses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    mistakes: list[Mistake] = []
    for label, result in answers:
        truth = names.setdefault(labels.key(label), labels.clean(label))
        guess = names.setdefault(labels.key(result["label"]), result["label"])
        guesses[truth][guess] += 1
        if guess != truth:
            mistakes.append(
                {
                    "name": result["name"],
                    "label": truth,
                    "predicted": guess,
                    "confidence": result["confidence"],
                }
            )
    classes = [_score_class(name, counts, name in present) for name, counts in guesses.items()]
    return {
        "accuracy": (len(answers) - len(mistakes)) / len(answers),
        "images": len(answers),
        "head": head["version"] if head else None,
        "unknown": sum(result["unknown"] for _, result in answers),
        "classes": sorted(classes, key=lambda row: (row["accuracy"], row["name"])),
        "worst": sorted(mistakes, key=lambda mistake: -mistake["confidence"])[:WORST_FILES],
        "rejected": rejected,
    }


def _score_class(name: str, guesses: Counter[str], taught: bool) -> ClassScore:
    return {
        "name": name,
        "images": guesses.total(),
        "accuracy": guesses[name] / guesses.total(),
        "taught": taught,
        "mistaken_for": next((guess for guess, _ in guesses.most_common() if guess != name), None),
    }
