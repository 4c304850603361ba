"""Log parsing: split web server lines into fields, and report traffic, errors and sessions."""

import random
from collections import Counter, defaultdict

PATHS = ["/", "/login", "/search", "/cart", "/api/items", "/api/users", "/static/app.js", "/static/site.css"]
METHODS = ["GET", "GET", "GET", "POST", "PUT"]
STATUSES = [200] * 14 + [301, 304, 304, 404, 404, 500]
SESSION_GAP = 1800


def make_log(count):
    rng = random.Random(1)
    lines = []
    clock = 0
    for _ in range(count):
        clock += rng.randrange(3)
        hours, rest = divmod(clock % 86400, 3600)
        minutes, seconds = divmod(rest, 60)
        path = rng.choice(PATHS)
        if path.startswith("/api"):
            path += f"/{rng.randrange(500)}?page={rng.randrange(9)}&sort=name"
        lines.append(
            f"10.0.{rng.randrange(8)}.{rng.randrange(250)} - - "
            f"[{clock // 86400 + 1:02d}/Mar/2026:{hours:02d}:{minutes:02d}:{seconds:02d} +0000] "
            f'"{rng.choice(METHODS)} {path} HTTP/1.1" {rng.choice(STATUSES)} {rng.randrange(200, 20000)}\n'
        )
    return lines


def parse_time(stamp):
    date, hours, minutes, seconds = stamp.lstrip("[").split(":")
    return int(date[:2]) * 86400 + int(hours) * 3600 + int(minutes) * 60 + int(seconds)


def parse_line(line):
    parts = line.strip().split(" ")
    path, _, query = parts[6].partition("?")
    params = {}
    if query:
        for pair in query.split("&"):
            key, value = pair.split("=")
            params[key] = value
    return {
        "ip": parts[0],
        "time": parse_time(parts[3]),
        "method": parts[5][1:],
        "route": "/".join(":id" if piece.isdigit() else piece for piece in path.split("/")),
        "params": params,
        "status": int(parts[8]),
        "size": int(parts[9]),
    }


def report(lines, method):
    hits = Counter()
    traffic = defaultdict(int)
    errors = {}
    last_seen = {}
    sessions = 0
    for line in lines:
        entry = parse_line(line)
        if entry["ip"] not in last_seen or entry["time"] - last_seen[entry["ip"]] > SESSION_GAP:
            sessions += 1
        last_seen[entry["ip"]] = entry["time"]
        if entry["method"] != method:
            continue
        hits[entry["route"]] += 1
        traffic[entry["time"] // 3600 % 24] += entry["size"]
        if entry["status"] >= 400:
            errors[entry["status"]] = errors.get(entry["status"], 0) + 1
    print(method, hits.most_common(3), max(traffic, key=traffic.get), sorted(errors.items()), sessions)


def main():
    lines = make_log(150_000)
    for method in ("GET", "POST", "PUT"):
        report(lines, method)


if __name__ == "__main__":
    main()
