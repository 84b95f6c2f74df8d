import pytest

from fogsieve.files import replacing


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    target = tmp_path / "file"
    with replacing(target) as file:
        file.write(b"old")
    with pytest.raises(ZeroDivisionError), replacing(target) as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert (list(tmp_path.iterdir()), target.read_bytes()) == ([target], b"old")
    assert target.stat().st_mode & 0o077 == 0
