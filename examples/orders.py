"""Totals the orders of customers who are not blocked. docs/tutorial.md finds out why it is slow."""


def revenue(orders: list[tuple[int, int, float]], blocked_ids: range) -> tuple[int, float]:
    blocked = list(blocked_ids)
    accepted, total = 0, 0.0
    for customer, quantity, price in orders:
        if customer in blocked:
            continue
        accepted += 1
        total += quantity * price
    return accepted, total


def main() -> None:
    orders = [(number * 7919 % 10_000, 1 + number % 4, 2.5 + number % 7) for number in range(50_000)]
    accepted, total = revenue(orders, range(0, 10_000, 5))
    print(f"{accepted} of {len(orders)} orders, worth {total:.2f}")


if __name__ == "__main__":
    main()
