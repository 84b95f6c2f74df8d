"""Trying a learned round's own pictures on the head, to say which it does not answer as taught."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import sqlalchemy as sa

from fog_service.classifier.lessons import too_alike, unanswered
from fog_service.store import catalogue, summaries
from fog_service.store.schema import groups, images, rounds
from fogsieve.head import Head
from fogsieve.replies.teaching import Unanswered
from fogsieve.v1 import link_pb2 as pb

NAMED = 1000  # pictures at most; all are counted
AT_ONCE = 2000
ALIKE_NAMED = 5  # classes
GONE = "the node has neither a vector for the present backbone nor a copy of it; upload it again"


@dataclass
class Findings:
    count: int = 0
    unanswered: list[Unanswered] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, picture: Unanswered) -> None:
        self.count += 1
        if len(self.unanswered) < NAMED:
            self.unanswered.append(picture)


def check(
    connection: sa.Connection, tickets: Collection[str], head: Head, can_pin: bool
) -> Findings:
    """Pictures that have been given another label since are passed over."""
    query = (
        sa.select(groups.c.key, groups.c.label, images.c.number, images.c.name)
        .select_from(rounds.join(groups).join(images))
        .where(rounds.c.ticket.in_(tickets), groups.c.fate + 0 == pb.LIVE)
    )
    by_class = defaultdict(list)
    for row in connection.execute(query):
        by_class[row.key].append(row)
    findings, taught = Findings(), summaries.newest(connection, head.space)
    for key, pictures in sorted(by_class.items()):
        for start in range(0, len(pictures), AT_ONCE):
            some = {row.number: row for row in pictures[start : start + AT_ONCE]}
            stored = catalogue.stored_vectors(connection, list(some), head.space)
            vectors = catalogue.stacked(stored.values(), head.space)
            held = [some.pop(n) for n in stored]
            for miss in unanswered(head, key, vectors, taught, can_pin):
                row = held[miss.index]
                findings.add(
                    Unanswered(
                        name=row.name, label=row.label, answer=miss.answer, reason=miss.reason
                    )
                )
            if key not in head.by_key:
                for row in some.values():
                    findings.add(
                        Unanswered(name=row.name, label=row.label, answer=None, reason=GONE)
                    )
            if not start and (warning := too_alike(head, key, vectors)):
                findings.warnings.append(warning)
    del findings.warnings[ALIKE_NAMED:]
    return findings
