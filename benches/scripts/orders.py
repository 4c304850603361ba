"""Dataclasses: price a shop's orders, keep its stock, and total the takings by region."""

import random
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Product:
    sku: str
    category: str
    price: float


@dataclass
class Customer:
    name: str
    region: str
    points: int = 0

    @property
    def is_loyal(self):
        return self.points > 5000


@dataclass(slots=True)
class Line:
    product: Product
    quantity: int

    def total(self):
        discount = 0.1 if self.quantity >= 5 else 0.0
        return self.product.price * self.quantity * (1 - discount)


@dataclass
class Order:
    number: int
    customer: Customer
    lines: list[Line] = field(default_factory=list)

    def subtotal(self):
        return sum(line.total() for line in self.lines)

    def tax(self):
        return sum(line.total() * TAX_RATES.get(line.product.category, 0.2) for line in self.lines)

    def total(self):
        shipping = 0.0 if self.customer.is_loyal or self.subtotal() > 100 else 4.95
        return round(self.subtotal() + self.tax() + shipping, 2)


@dataclass
class Summary:
    orders: int = 0
    revenue: float = 0.0
    largest: float = 0.0


class OutOfStock(Exception):
    pass


class Warehouse:
    def __init__(self, products):
        self.stock = {product.sku: 100 for product in products}

    def reserve(self, order):
        if any(self.stock[line.product.sku] < line.quantity for line in order.lines):
            raise OutOfStock(order.number)
        for line in order.lines:
            self.stock[line.product.sku] -= line.quantity

    def restock(self):
        for sku, count in self.stock.items():
            if count < 40:
                self.stock[sku] = count + 80


TAX_RATES = {"food": 0.05, "books": 0.0}
CATEGORIES = ["food", "books", "toys", "tools", "garden"]
REGIONS = ["north", "south", "east", "west"]


def main():
    random.seed(6)
    products = [Product(f"P{i:04}", random.choice(CATEGORIES), round(random.uniform(1, 60), 2)) for i in range(200)]
    customers = [Customer(name=f"customer {i}", region=random.choice(REGIONS)) for i in range(3000)]
    warehouse = Warehouse(products)
    summaries = defaultdict(Summary)
    refused = 0
    for number in range(230_000):
        order = Order(number, random.choice(customers))
        for _ in range(random.randint(1, 6)):
            order.lines.append(Line(product=random.choice(products), quantity=random.randint(1, 8)))
        if number % 400 == 0:
            warehouse.restock()
        try:
            warehouse.reserve(order)
        except OutOfStock:
            refused += 1
            continue
        total = order.total()
        order.customer.points += int(total)
        summary = summaries[order.customer.region]
        summary.orders += 1
        summary.revenue += total
        summary.largest = max(summary.largest, total)
    for region, summary in sorted(summaries.items()):
        print(region, summary)
    print(refused, "refused; best customers:", sorted(customers, key=lambda c: c.points, reverse=True)[:2])


if __name__ == "__main__":
    main()
