import socket

from plugbay_host.testing import Bot


def test_a_line_comes_in_and_the_answer_goes_out(bot: Bot) -> None:
    bot.configure({"server.port": 0})
    port = int(bot.wait_for_log(r"Listening on port (\d+)")[1])
    with socket.create_connection(("127.0.0.1", port), timeout=10) as user:
        user.sendall(b"ping\n")
        message = bot.wait_for_inbound()
        assert message["raw_message"] == [{"type": "text", "data": "ping"}]

        bot.send("pong", message["session_id"])
        assert user.recv(100) == b"pong\n"
