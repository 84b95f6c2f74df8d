import threading
import time
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from fogsieve.client import batches
from fogsieve.client.inputs import Source

files = st.lists(
    st.builds(
        Source,
        st.just("name"),
        st.sampled_from([b"a", b"bb", b"cccc", b"d" * 7, b"e", b"f", b"g"]),
        st.sampled_from(["cat", "dog"]),
    ),
    max_size=20,
)
small = mock.patch.multiple(batches, BATCH_FILES=3, BATCH_BYTES=8)


@given(files)
def test_batches_keep_every_file_in_order_within_both_bounds(given_files):
    with small:
        gathered = list(batches.gather(given_files, labelled=True))
    assert [file for batch in gathered for file in batch.files] == given_files
    assert all(0 < len(batch.files) <= 3 and batch.size <= 8 for batch in gathered)


@settings(max_examples=40)
@given(files)
def test_the_later_label_wins_although_requests_overtake(given_files):
    node, delays = {}, iter([0.004, 0.002, 0] * 20)

    def send(batch):
        time.sleep(next(delays))
        node.update({file.data: file.label for file in batch.files})

    with small:
        list(batches.pipeline(given_files, send, labelled=True))
    assert node == {file.data: file.label for file in given_files}


def test_unrelated_requests_are_in_flight_together():
    together = threading.Barrier(batches.IN_FLIGHT, timeout=20)
    distinct = [Source("x", b"%d" % n, "cat") for n in range(batches.IN_FLIGHT * 64)]
    replies = batches.pipeline(distinct, lambda _: together.wait(), labelled=True)
    assert sorted(reply for _, reply in replies) == list(range(batches.IN_FLIGHT))
