"""What `fogsieve learn` prints about a lesson."""

from fogsieve.replies import Lesson
from fogsieve_cli.output import (
    count,
    listing,
    rejections,
    savings,
    say,
)

UNANSWERED_SHOWN = 10


def show_lesson(lesson: Lesson) -> None:
    counts = {
        "corrected": lesson["corrected"],
        "duplicate": lesson["duplicate"],
        "rejected": len(lesson["rejected"]),
    }
    others = ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)
    say(f"Accepted {count(lesson['accepted'], 'image')}" + (f" ({others})." if others else "."))
    rejections(lesson["rejected"])
    if lesson["created"]:
        created = lesson["created"]
        say(f"Created {count(len(created), 'class')}: {listing(created, most=100)}")
    if lesson["state"] == "learned":
        say(f"Learned: the node has head {lesson['head']}.")
        _show_unanswered(lesson)
        if lesson["accepted"]:
            savings(lesson["bytes"])
    elif lesson["state"] == "queued":
        say(f"The round is queued: {lesson['reason'] or 'the new head has not arrived yet'}.")
        say("It is safe on the node's disk, and will be learned with no further command.")
    elif lesson["state"] == "held":
        say(f"Stored, but held: {lesson['reason']}")


def _show_unanswered(lesson: Lesson) -> None:
    if total := lesson["unanswered_count"]:
        say(f"Not yet answered as taught: {count(total, 'picture')}")
    for picture in lesson["unanswered"][:UNANSWERED_SHOWN]:
        say(f"  {picture['name']} ({picture['label']}): {picture['reason']}")
    if total > UNANSWERED_SHOWN:
        say(f"  and {total - UNANSWERED_SHOWN:,} more; --json lists the first 1,000")
