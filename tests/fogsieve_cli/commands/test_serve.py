from fogsieve.feature_space import DEFAULT_BACKBONE, LAST_LAYER


def test_prepare_exports_both_forms_of_the_default_and_says_where(command):
    assert command("prepare").code == 0
    first, second, advice = command("prepare").out.splitlines()
    assert first.startswith(f"Already exported: {DEFAULT_BACKBONE}, ")
    assert second.startswith(f"Already exported: {LAST_LAYER}, ")
    assert "--cache" in advice
