"""Handlers, finally blocks and context managers see up-to-date locals and the right current exception."""

import sys

N = 21000


def handler_sees_stores(n):
    for i in range(n):
        stage = 0
        try:
            stage = 1
            x = i * 0.5
            stage = 2
            x = x / (N - i)
            stage = 3
        except ZeroDivisionError:
            return i, stage, x


def exits(i, trail):
    for j in range(3):
        try:
            if i % 5 == j:
                continue
            if i % 7 == j:
                break
            if i % 11 == j:
                return 100
            if i > N:
                raise ValueError(j)
        finally:
            trail[j] += 1
    return j


class Guard:
    entered = left = 0

    def __enter__(self):
        Guard.entered += 1
        return self

    def __exit__(self, kind, value, tb):
        Guard.left += 1
        if kind:
            print("exit", kind.__name__, tb.tb_lineno, sys.exception() is value)
        return kind is IndexError


def managed(n):
    guard, data, total = Guard(), [1] * N, 0
    for i in range(n):
        with guard, guard:
            total += data[i]
    return total, Guard.entered, Guard.left


def nested_state(n):
    right = 0
    for i in range(n):
        try:
            raise KeyError(i)
        except KeyError as outer:
            try:
                [][i]
            except IndexError as inner:
                right += inner.__context__ is outer
            right += sys.exception() is outer
        right += sys.exception() is None
    return right


print(handler_sees_stores(N + 1))
trail, total = [0, 0, 0], 0
for i in range(N + 8):
    try:
        total += exits(i, trail)
    except ValueError as e:
        print(i, repr(e))
print(total, trail)
print(managed(N + 2))
print(nested_state(N))
