"""Dynamic programming: edit distance, longest common subsequence, knapsack, and counting ways to make change."""

import random

MOD = 10**9 + 7


def edit_distance(a, b):
    previous = list(range(len(b) + 1))
    for i, left in enumerate(a, 1):
        current = [i]
        for j, right in enumerate(b, 1):
            cost = 0 if left == right else 1
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + cost))
        previous = current
    return previous[-1]


def longest_common_subsequence(a, b):
    n, m = len(a), len(b)
    dp = [[0] * (m + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            if a[i - 1] == b[j - 1]:
                dp[i][j] = dp[i - 1][j - 1] + 1
            else:
                dp[i][j] = max(dp[i - 1][j], dp[i][j - 1])
    return dp[n][m]


def knapsack(items, capacity):
    best = [0] * (capacity + 1)
    for weight, value in items:
        for room in range(capacity, weight - 1, -1):
            if best[room - weight] + value > best[room]:
                best[room] = best[room - weight] + value
    return best[capacity]


def count_change(coins, amount):
    ways = [1] + [0] * amount
    for coin in coins:
        for total in range(coin, amount + 1):
            ways[total] = (ways[total] + ways[total - coin]) % MOD
    return ways[amount]


def main():
    random.seed(2)
    a = "".join(random.choice("ACGT") for _ in range(2000))
    b = "".join(random.choice("ACGT") for _ in range(2000))
    print("edit distance", edit_distance(a, b))
    print("common subsequence", longest_common_subsequence(a, b))
    items = [(random.randint(5, 400), random.randint(10, 900)) for _ in range(400)]
    print("knapsack", knapsack(items, 15_000))
    print("change", count_change(range(1, 200, 3), 80_000))


if __name__ == "__main__":
    main()
