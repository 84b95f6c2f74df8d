import socket

from fogsieve.service.rest import listen


def test_replies_are_not_held_back_by_nagles_algorithm():
    with listen("127.0.0.1", 0, "") as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
