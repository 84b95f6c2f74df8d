from fogsieve import Client
from tests.cameras import jpeg, lessons, scene

XML = b"<?xml version='1.0'?><EventNotificationAlert><eventType>heartBeat</eventType>"


def test_a_post_of_notes_alone_is_accepted_and_changes_nothing(fleet):
    fleet.node.teach(lessons("open", "shut"))
    with Client(fleet.node.url) as client:
        path = client.set_camera("door")["post_path"]
        answers = client.post_frame("door", lessons("shut")["shut"][0])
        events = client.events(last=1)
        for request in (
            {"content": XML},
            {"content": b'\xef\xbb\xbf {"event": "alive"}'},
            {"files": {"heartBeat.xml": XML}, "data": {"channel": "1"}},
        ):
            assert fleet.node.http.post(path, **request).raise_for_status().json() == answers
        for request in (
            {"content": b"<html>401 Unauthorized</html>"},
            {"files": {"event": XML, "picture": jpeg(scene("open"))[9:]}},
        ):
            assert fleet.node.http.post(path, **request).status_code == 422
        assert client.events(last=1) == events
        client.remove_camera("door")
