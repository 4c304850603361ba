"""multiprocessing starts workers by each of its methods, from a parent whose code is already hot."""

import multiprocessing


def checksum(n):
    total = 0
    for i in range(n):
        total = (total * 31 + i) % 1_000_003
    return total


if __name__ == "__main__":
    print(checksum(300_000))
    for method in ("fork", "forkserver", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(method, pool.map(checksum, [50_000, 100_000, 150_000]))
            pool.close()
            pool.join()
    print(checksum(300_001))
