import io

import av

from fogsieve.client.video import samples
from tests.cameras import FPS, add_stream, scene, video_frame


def test_a_title_that_is_not_utf_8_does_not_stop_a_video(tmp_path):
    file, frame = io.BytesIO(), scene("open")
    with av.open(file, "w", "matroska") as container:
        container.metadata["title"] = "TITLE!"
        stream = add_stream(container, frame.shape[:2])
        for number in range(FPS):
            container.mux(stream.encode(video_frame(frame, number)))
        container.mux(stream.encode())
    assert b"TITLE!" in file.getvalue()
    path = tmp_path / "clip.mkv"
    path.write_bytes(file.getvalue().replace(b"TITLE!", "摄像头".encode("gbk")))
    assert [round(sample.time, 1) for sample in samples(str(path), every=0.45)] == [0, 0.5, 0.9]
