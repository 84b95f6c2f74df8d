from fog_service.pictures import WHOLE
from fog_service.state.finders import EMPTY_FRAMES, most_wanted
from fogsieve import limits


def test_many_empty_frames_do_not_push_out_an_older_one_with_things():
    empty = [b"%d" % n for n in range(2 * limits.MARKED_FRAMES)]
    wanted = list(most_wanted({frame: [] for frame in empty} | {b"things": [WHOLE]}))
    assert wanted[: EMPTY_FRAMES + 1] == [*empty[:EMPTY_FRAMES], b"things"]
    assert wanted[EMPTY_FRAMES + 1 :] == empty[EMPTY_FRAMES : limits.MARKED_FRAMES - 1]
