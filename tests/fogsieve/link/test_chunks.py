import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fogsieve import limits
from fogsieve.errors import InvalidError, TooLargeError
from fogsieve.link import chunks
from fogsieve.v1 import link_pb2 as pb


@given(st.integers(0, 5 * chunks.CHUNK_BYTES), st.integers(1, 3))
def test_a_blob_resumes_wherever_the_link_breaks(size, chunks_a_connection):
    blob, assembler, whole, sent = random.Random(size).randbytes(size), chunks.Assembler(), None, 0
    while whole is None:
        for chunk in list(chunks.chunks(blob, assembler.partial))[:chunks_a_connection]:
            whole = assembler.add(chunk)
            sent += len(chunk.data)
    assert (whole, sent) == (blob, size)


def test_chunks_that_do_not_add_up_are_refused():
    first, second = chunks.chunks(bytes(chunks.CHUNK_BYTES + 1), pb.Partial())
    assembler = chunks.Assembler()
    with pytest.raises(InvalidError, match="order"):
        assembler.add(second)
    assembler.add(first)
    second.data = b"!"
    with pytest.raises(InvalidError, match="checksum"):
        assembler.add(second)
    with pytest.raises(TooLargeError):
        assembler.add(pb.Chunk(size=limits.PARCEL_BYTES + 1))
