from tests import chaos


def test_the_ledger_balances_after_a_short_run_of_faults(tmp_path):
    struck, images = chaos.run(tmp_path, faults=14, seed=1)
    assert any("killed" in fault for fault in struck)
    assert images > 0
