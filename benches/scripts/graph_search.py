"""Graph search: breadth-first through a maze, Dijkstra over a road map, and connected components."""

import heapq
import random
from collections import defaultdict, deque

DIRECTIONS = [(0, 1), (1, 0), (0, -1), (-1, 0)]


def neighbours(grid, row, col):
    for dr, dc in DIRECTIONS:
        r, c = row + dr, col + dc
        if 0 <= r < len(grid) and 0 <= c < len(grid[0]) and grid[r][c] != "#":
            yield r, c


def flood(grid, start):
    distance = {start: 0}
    queue = deque([start])
    while queue:
        cell = queue.popleft()
        for neighbour in neighbours(grid, *cell):
            if neighbour not in distance:
                distance[neighbour] = distance[cell] + 1
                queue.append(neighbour)
    return len(distance), max(distance.values())


def dijkstra(graph, source):
    best = {source: 0}
    done = set()
    heap = [(0, source)]
    while heap:
        cost, node = heapq.heappop(heap)
        if node in done:
            continue
        done.add(node)
        for other, length in graph[node]:
            new_cost = cost + length
            if new_cost < best.get(other, float("inf")):
                best[other] = new_cost
                heapq.heappush(heap, (new_cost, other))
    return best


class UnionFind:
    def __init__(self, size):
        self.parent = list(range(size))
        self.size = [1] * size

    def find(self, x):
        while self.parent[x] != x:
            self.parent[x] = self.parent[self.parent[x]]
            x = self.parent[x]
        return x

    def union(self, a, b):
        a, b = self.find(a), self.find(b)
        if a == b:
            return False
        if self.size[a] < self.size[b]:
            a, b = b, a
        self.parent[b] = a
        self.size[a] += self.size[b]
        return True


def main():
    random.seed(3)
    size = 300
    grid = ["".join("#" if random.random() < 0.25 else "." for _ in range(size)) for _ in range(size)]
    for start in range(10, size, 40):
        print("maze", flood(grid, (start, start)))

    towns = 10_000
    roads = [(random.randint(1, 99), a, (a + random.randint(1, 150)) % towns) for a in range(towns) for _ in range(5)]
    graph = defaultdict(list)
    for length, a, b in roads:
        graph[a].append((b, length))
        graph[b].append((a, length))
    print("roads", sum(max(dijkstra(graph, source).values()) for source in range(0, towns, 400)))

    for limit in range(5, 100, 5):
        sets = UnionFind(towns)
        print("components", towns - sum(1 for length, a, b in roads if length < limit and sets.union(a, b)))


if __name__ == "__main__":
    main()
