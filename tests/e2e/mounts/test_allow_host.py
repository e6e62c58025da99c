"""The allow-list, `network` and the record of connections, against servers on the loopback."""

import json
import socketserver
import threading

import pytest

from driver import wait_for
from image_sessions import app_image, open_in_image
from jobs import end_jobs, start, until

# With this, the C library sends no DNS query.
NO_DNS = {"RES_OPTIONS": "attempts:0"}


class Echo(socketserver.StreamRequestHandler):
    """Sends each line back. It also acts as a proxy whose tunnels lead to itself."""

    def handle(self):
        for line in self.rfile:
            self.server.lines.append(line)
            if line.startswith(b"CONNECT"):
                while (header := self.rfile.readline()).strip():
                    self.server.lines.append(header)
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                self.wfile.write(line)


@pytest.fixture
def server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as echo:
        echo.daemon_threads = True
        echo.lines = []
        echo.place = f"127.0.0.1:{echo.server_address[1]}"
        threading.Thread(target=echo.serve_forever, args=[0.01], daemon=True).start()
        yield echo
        echo.shutdown()


@pytest.fixture
def listed(tt, server):
    yield tt.open("--allow-host", f"echo.test={server.place}")
    end_jobs(tt)


def echo(host="echo.test", port=80):
    return f'exec 3<>/dev/tcp/{host}/{port} && echo hi >&3 && read -r line <&3 && [ "$line" = hi ]'


def attempts(tt, step):
    columns = "host, port, allowed, bytes_sent, bytes_received"
    return [tuple(row) for row in tt.rows(f"SELECT {columns} FROM connections WHERE seq = {step['seq']}")]


def test_only_listed_hosts_and_ports_are_reached(tt, listed, server):
    step = listed.exec(f"{echo()} && ! ({echo('other.test')}) && ! ({echo(port=81)})")
    assert step["exit_code"] == 0
    assert attempts(tt, step) == [
        ("echo.test", 80, 1, 3, 3),
        ("other.test", 80, 0, 0, 0),
        ("echo.test", 81, 0, 0, 0),
    ]
    assert step["hint"].endswith("--allow-host other.test --allow-host echo.test:81")
    assert not listed.succeeds(echo(*server.server_address))
    assert not listed.succeeds(echo(), "--trial")
    assert server.lines == [b"hi\n"]
    assert [found["seq"] for found in listed.log("--host", "Other.test")] == [step["seq"]]
    assert listed.json("trace", step["seq"])["connections"][1]["problem"] == "not_listed"
    assert listed.is_sound()


def test_a_server_inside_keeps_its_port(listed):
    assert listed.succeeds(
        f"{echo()} && /usr/bin/python3 -c 'import socket; socket.create_server((\"\", 80))'"
    )


def test_what_was_sent_just_before_the_end_arrives(listed, server):
    listed.shell("echo last > /dev/tcp/echo.test/80")
    wait_for(lambda: server.lines == [b"last\n"])


BULK = """
import concurrent.futures, random, socket

def transfer(seed):
    data = random.Random(seed).randbytes(3 << 20) + b"\\n"
    with socket.create_connection(("echo.test", 80), 60) as link:
        def send():
            link.sendall(data[:2 << 20])
            link.send(b"!", socket.MSG_OOB)
            link.sendall(data[2 << 20:])
            link.shutdown(socket.SHUT_WR)

        with concurrent.futures.ThreadPoolExecutor() as sender:
            sender.submit(send)
            assert link.makefile("rb").read() == data

with concurrent.futures.ThreadPoolExecutor(10) as pool:
    list(pool.map(transfer, range(10)))
"""


def test_busy_transfers_arrive_whole_past_an_urgent_byte(tt, listed):
    step = listed.exec(f"/usr/bin/python3 -c '{BULK}'")
    assert step["exit_code"] == 0, step
    size = (3 << 20) + 1
    assert attempts(tt, step) == [("echo.test", 80, 1, size, size)] * 10


def test_one_port_of_the_loopback(tt, server):
    assert tt.open("--allow-host", f"localhost:81={server.place}").succeeds(echo("127.0.0.1", 81))


def test_a_tls_client_must_name_an_allowed_server(listed, server):
    greet = """/usr/bin/python3 -c 'import socket, ssl
ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
    socket.create_connection(("echo.test", 443), 60), server_hostname="other.test")'"""
    assert listed.exec(greet)["blocked_hosts"] == [
        {"host": "other.test", "port": 443, "problem": "server_name"}
    ]
    assert server.lines == []


def test_off_ends_open_connections_and_passes_to_new_branches(listed, server):
    seq = start(listed, f"{echo()} && cat <&3")
    wait_for(lambda: server.lines)
    assert listed.succeeds(echo())
    assert listed.json("network", "off") == {"branch": "main", "state": "off", "has_network": False}
    assert listed.json("wait", seq)["exit_code"] == 1
    assert "network is off" in listed.exec(echo())["hint"]
    child = listed.branch("child")
    listed.json("network", "on")
    assert (listed.succeeds(echo()), child.succeeds(echo())) == (True, False)


@pytest.mark.parametrize("environment", ["command-private", "persistent"])
def test_the_hosts_network_can_be_switched_too(tt, server, environment):
    session = tt.open("--network", "host", "--environment", environment)
    for state in ("on", "off", "on"):
        session.json("network", state)
        assert session.succeeds(echo(*server.server_address)) == (state == "on")
    session.json("close")


def test_a_process_that_outlives_its_step_has_only_the_loopback(tt, server):
    session = tt.open("--environment", "persistent", "--allow-host", f"echo.test={server.place}")
    session.shell(f"({until('go')}; ({echo()}); echo $? > status; mv status done) &")
    assert session.shell(f"{echo()} && touch go && {until('done')}; cat done") == "1\n"
    assert server.lines == [b"hi\n"]
    session.json("close")


def test_in_an_image(tt, server):
    session = open_in_image(tt, app_image(tt), "--allow-host", f"*.test={server.place}")
    assert session.succeeds(echo())
    session.json("close")


def test_the_callers_proxy(tt, server):
    session = tt.open("--allow-host", "far.test")
    env = NO_DNS | {"HTTPS_PROXY": f"http://me:p%40ss@{server.place}/"}
    assert session.succeeds(echo("far.test", 443), env=env)
    assert server.lines[0] == b"CONNECT far.test:443 HTTP/1.1\r\n"
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in server.lines
    step = session.exec(echo("far.test", 443), env=env | {"NO_PROXY": ".test"})
    assert step["blocked_hosts"][0]["problem"] == "unreachable"


def test_a_stalled_peer_does_not_delay_the_time_limit(listed):
    assert listed.exec("yes > /dev/tcp/echo.test/80", "--timeout", "300ms")["outcome"] == "timed_out"


def test_attempts_are_recorded_without_a_list(tt):
    session = tt.open("--trace", "programs")
    step = session.exec(f"({echo('127.0.0.1', 81)}); {echo('other.test')}")
    assert attempts(tt, step)[:2] == [("127.0.0.1", 81, 1, None, None), ("other.test", None, 0, 0, 0)]
    assert "--allow-host other.test" in step["hint"]


def test_a_replay_withholds_the_list(tt, listed, server):
    listed.shell(echo())
    listed.json("network", "off")
    assert not listed.succeeds(echo())
    rule = f"echo.test={server.place}"
    assert listed.json("replay", status=1)["withheld"] == [f"--allow-host {rule}"]
    assert listed.json("replay", "--allow-host", rule)["verdict"] == "same"


def test_a_check_can_ask_for_the_network(tt, server):
    plan = {
        "workspace": str(tt.workspace),
        "policy": {"allow_host": [f"echo.test={server.place}"]},
        "phases": [{"candidates": [{"name": "a", "commands": ["touch made"]}]}],
        "check": {"command": echo(), "network": True},
        "final_check": {"command": f"! ({echo()})"},
    }
    (tt.place / "plan.json").write_text(json.dumps(plan))
    assert tt.json("search", tt.place / "plan.json")["winner"] == "a"


def test_a_list_that_cannot_be_enforced_is_refused(tt):
    for policy in (["--network", "host"], ["--backend", "native"], ["--allow-host", "https://a.test"]):
        error = tt.error("open", "task", "--workspace", tt.workspace, "--allow-host", "a.test", *policy)
        assert "--allow-host" in error["message"]
