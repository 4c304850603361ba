"""Checks and loads that are moved out of loops, and what happens when the loop would never have made them."""

import pytest

import harness


def hoisted_exits(stats):
    assert harness.regions_run(stats, function="hot")
    return stats["exits"].get("hoisted_guard", 0)


@pytest.mark.parametrize("other", ["None", "Point(None)", "Point([])", "Point([None])", "Point((1,))", "7"])
def test_a_guard_that_fails_before_a_loop_changes_nothing_and_is_put_back(other):
    stats = harness.compare(f"""
        class Point:
            def __init__(self, weights):
                self.weights = weights
        def hot(flags, point):
            total = 0
            for flag in flags:
                if flag:
                    total += point.weights[0]
            return total
        print([hot([0, 1, 1, 0, 1], Point([3])) for _ in range(30)])
        print([hot([0, 0, 0], {other}) for _ in range(200)])
    """)
    assert 0 < hoisted_exits(stats) < 100


@pytest.mark.parametrize(
    ("statement", "usual", "other"),
    [
        ("if len(it) > 2: total += it[2].x", "[P(1)] * 3", "[]"),
        ("if it is not None: total += it.x", "P(1)", "None"),
        ("if i < it: total += rows[it - 1].x", "5", "-100"),
        ("if i < len(it): total += it[0].x", "(P(1),) * 5", "()"),
    ],
)
def test_what_the_program_tests_for_stays_behind_its_test(statement, usual, other):
    stats = harness.compare(f"""
        class P:
            def __init__(self, x):
                self.x = x
        def hot(it, rows):
            total = 0
            for i in range(8):
                {statement}
            return total
        print([hot(it, [P(2)] * 5) for it in [{usual}, {other}] * 50])
    """)
    assert hoisted_exits(stats) == 0


@pytest.mark.parametrize("change", ["other.items = [i] * 3", "other.items[0] = i", "other.items.append(i)"])
def test_what_the_loop_changes_under_another_name_is_loaded_again(change):
    stats = harness.compare(f"""
        class Bag:
            def __init__(self):
                self.items = [0]
        def hot(bag, other):
            total = 0
            for i in range(60):
                if i & 1:
                    total += bag.items[0] + bag.items[-1]
                for _ in range(2):
                    if i % 3 == 0:
                        {change}
            return total
        print([hot(bag, bag) for bag in [Bag() for _ in range(10)]])
    """)
    assert hoisted_exits(stats) == 0


def test_a_rotated_loop_frees_its_objects_when_the_interpreter_does():
    stats = harness.compare("""
        class Noisy:
            def __del__(self):
                print("freed")
        def hot(items):
            total = 0
            while items:
                pair = (items.pop(), total)
                for i in range(2):
                    total += pair[1] & i
            print(total, pair[1])
        for _ in range(10):
            hot([Noisy() if i % 20 == 3 else i for i in range(50)])
    """)
    assert harness.regions_run(stats, function="hot")
