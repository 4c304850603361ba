"""Load web_app.py under gunicorn on loopback, with and without the JIT, and compare the two servers.

Both run at once, with one worker each. One client sends each request to both in turn, so they see the same work and the
same machine. Throughput is the requests that a server answered over the time spent waiting for it.

Exits 1 if a response differs or is a server error, if a worker is replaced, or if the JIT compiled nothing.
"""

import argparse
import contextlib
import http.client
import json
import math
import os
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import common
import installs

HOST = "127.0.0.1"
PERIODS = 10


class Request(NamedTuple):
    path: str
    body: str | None = None


class Response(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


@dataclass
class Period:
    """A tenth of one server's run."""

    latencies_s: list[float] = field(default_factory=list)
    cpu_s: float = 0
    rss_kb: int = 0


def requests() -> Iterator[Request]:
    """An endless, repeatable mix, with some that redirect, are not found or are refused."""
    rng = random.Random(1)
    while True:
        query = f"q={rng.choice(['', 'lamp', 'red', 'blue+chair', 'rug', '%3Cb%3E'])}&page={rng.randrange(3)}"
        order = [{"number": rng.randrange(400), "count": rng.randrange(60)} for _ in range(rng.randint(1, 12))]
        choices = {
            Request(f"/products?{query}"): 35,
            Request(f"/products/{rng.randrange(420)}"): 25,
            Request(f"/api/products?{query}"): 20,
            Request("/api/quote", json.dumps(order)): 17,
            Request("/"): 3,
        }
        yield rng.choices(list(choices), list(choices.values()))[0]


class Server:
    def __init__(self, port: int) -> None:
        self.port = port
        self.pid: int = self.status()["pid"]
        self.periods: list[Period] = []

    def ask(self, request: Request) -> Response:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=60)) as connection:
            headers = {"Host": "localhost", "Content-Type": "application/json"}
            connection.request("POST" if request.body else "GET", request.path, request.body, headers)
            answer = connection.getresponse()
            return Response(answer.status, [pair for pair in answer.getheaders() if pair[0] != "Date"], answer.read())

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.ask(Request("/status")).body))

    def cpu_seconds(self) -> float:
        """Of all the worker's threads, so with the compiler's."""
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    @contextlib.contextmanager
    def period(self) -> Iterator[None]:
        period, before = Period(), self.cpu_seconds()
        self.periods.append(period)
        yield
        period.cpu_s = self.cpu_seconds() - before
        period.rss_kb = common.resident_kb(Path(f"/proc/{self.pid}/status").read_text())

    def timed(self, request: Request) -> Response:
        start = time.perf_counter()
        response = self.ask(request)
        self.periods[-1].latencies_s.append(time.perf_counter() - start)
        return response


@contextlib.contextmanager
def serve(switch: str, packages: Path) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        gunicorn = [sys.executable, "-m", "gunicorn", f"--bind=fd://{fd}", "--no-control-socket", "--log-level=warning"]
        environment = common.environment(UOPLIFT=switch, PYTHONPATH=str(packages), PYTHONHASHSEED="1")
        process = subprocess.Popen([*gunicorn, "web_app:app"], cwd=installs.BENCHES, env=environment, pass_fds=[fd])
    with process:
        try:
            yield Server(port)
        finally:
            process.terminate()


def load(plain: Server, jit: Server, seconds: float, rate: float) -> list[Request]:
    """Returns the requests whose responses differed, or were server errors."""
    wrong, numbered = [], enumerate(requests())
    for period in range(PERIODS):
        due = time.perf_counter()
        end = due + seconds / PERIODS
        with plain.period(), jit.period():
            for number, request in numbered:
                first, second = (plain, jit) if number % 2 else (jit, plain)
                one, other = first.timed(request), second.timed(request)
                if one != other or one.status >= 500:
                    wrong.append(request)
                if rate:
                    due += 1 / rate
                    time.sleep(max(0, due - time.perf_counter()))
                if time.perf_counter() >= end:
                    break
        print(f"{period + 1}/{PERIODS}: {len(wrong)} wrong; {common.machine()}", file=sys.stderr, flush=True)
    return wrong


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def figures(periods: Sequence[Period]) -> dict[str, str]:
    latencies = [latency for period in periods for latency in period.latencies_s]
    return {
        "requests/s": f"{len(latencies) / sum(latencies):.0f}",
        "median ms": f"{statistics.median(latencies) * 1e3:.2f}",
        "p99 ms": f"{percentile(latencies, 99) * 1e3:.2f}",
        "CPU ms/request": f"{sum(period.cpu_s for period in periods) / len(latencies) * 1e3:.2f}",
        "MiB at end": f"{periods[-1].rss_kb / 1024:.1f}",
    }


def markdown(plain: Sequence[Period], jit: Sequence[Period], seconds: float) -> str:
    spans = {f"to {seconds * (i + 1) / PERIODS:g} s": slice(i, i + 1) for i in range(PERIODS)}
    spans |= {"second half": slice(PERIODS // 2, None), "whole run": slice(None)}
    rows = []
    for label, span in spans.items():
        without, with_jit = figures(plain[span]), figures(jit[span])
        rows.append([label, *(f"{without[name]} / {with_jit[name]}" for name in without)])
    return common.table(["interpreter / uoplift", *figures(plain)], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=common.positive, default=600, help="length of the run (default 600)")
    parser.add_argument("--rate", type=common.positive, help="requests a second to each server (default: no pauses)")
    options = parser.parse_args()
    packages = installs.packages("web")
    with serve("0", packages) as plain, serve("1", packages) as jit:
        if jit.status()["stats"] is None:
            sys.exit("UOPLIFT=1 did not switch the JIT on")
        wrong = load(plain, jit, options.seconds, options.rate or 0)
        status = jit.status()
    stats, count = status["stats"], sum(len(period.latencies_s) for period in jit.periods)
    print(markdown(plain.periods, jit.periods, options.seconds), end="\n\n")
    print(f"- {count} requests to each server; {len(wrong)} wrong responses.", *wrong[:5])
    print(f"- {stats['regions_compiled']} regions compiled in {stats['compile_seconds']:.2f} s of CPU time;", end=" ")
    print(f"discarded: {stats['discarded'] or 'none'}; faults: {stats['faults'] or 'none'}.")
    print(f"- {common.machine()}.")
    return bool(wrong or status["pid"] != jit.pid or not stats["regions_compiled"])


if __name__ == "__main__":
    sys.exit(main())
