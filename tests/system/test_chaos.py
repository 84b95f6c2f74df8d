import pytest

from tests.chaos.cameras import SITE_MOVES
from tests.chaos.people import MOVES
from tests.chaos.run import run


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_the_ledger_balances_after_a_short_run_of_faults_and_moves(tmp_path):
    struck, images = run(tmp_path, faults=len(MOVES), seed=1, move_every=1)
    assert any("killed" in fault for fault in struck)
    assert {move.replace("_", " ") for move in (*MOVES, *SITE_MOVES)} <= struck.keys()
    assert images > 0
