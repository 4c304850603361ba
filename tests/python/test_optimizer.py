"""What the optimizer removes from real programs, each beside the case in which it must not."""

import pytest

import harness

POINT = """
    class Point:
        def __init__(self, x):
            self.x = x
        def moved(self, by):
            return Point(self.x + by)
    kept = []
    def hot(n):
        total = 0
        for i in range(n):
            point = Point(i).moved(2000)
            total += point.x
            {}
            del point
        return total
    print(hot(500), [point.x for point in kept[-3:]])
"""

SCALE = """
    def hot(values, n):
        for i in range(n):
            {}
            values[0] = values[0] + 0.5
    seen, values = [], [1.0]
    hot(values, 500)
    print(values, seen[-3:])
"""


def test_temporary_instances_and_their_frames_are_not_made():
    assert not {"call.new_instance", "push_frame", "box_int"} & harness.operations(POINT.format(""), function="hot")


def test_an_instance_that_escapes_is_made():
    assert "call.new_instance" in harness.operations(POINT.format("kept.append(point)"), function="hot")


@pytest.mark.parametrize("statement", ["", "seen.append(values[0])", "x = values[0]; values[0] += 1; seen[:] = [x]"])
def test_a_box_is_reused_only_if_nothing_else_refers_to_it(statement):
    assert "store_float.list_item" in harness.operations(SCALE.format(statement), function="hot")


def test_a_number_keeps_one_box_where_paths_meet():
    source = """
        def hot(n, start):
            same = 0
            a = b = start
            for i in range(n):
                a = a + 1.5
                if i % 3:
                    b = a
                elif i % 2:
                    b = start
                same += (a is b) + 2 * (b is start)
            return same
        print(hot(500, 1e3), hot(500, 10**6), hot(500, float("nan")))
    """
    assert harness.regions_run(harness.compare(source), function="hot")


def test_slots_that_share_a_box_on_one_path_and_an_object_on_another_settle():
    source = """
        def hot(rows):
            best = low = rows[0][0]
            for row in rows:
                total = 0
                for value in row:
                    if value > best:
                        best = low = value + 5000
                    total = (value * 0.5, total) if value % 7 == 0 else total
            return best, low, total
        print([hot([[n, 2 * n, 7, n + 3]] * 5) for n in range(60)])
    """
    assert harness.regions_run(harness.compare(source), function="hot")


def test_a_borrowed_value_survives_the_store_that_displaces_it():
    source = """
        log = []
        class Node:
            def __init__(self, name):
                self.name = name
            def __del__(self):
                log.append(self.name)
        class Holder:
            pass
        def hot(one, other, n):
            for i in range(n):
                one.node = Node(i)
                node = one.node
                other.node = None
                log.append(-node.name)
                del node
                log.append(None)
        a, b = Holder(), Holder()
        hot(a, b, 100)
        hot(a, a, 100)
        print(log)
    """
    assert harness.regions_run(harness.compare(source, env={"PYTHONMALLOC": "debug"}), function="hot")


def test_inlined_recursion_meets_the_limit_at_the_same_depth():
    source = """
        import sys
        def hot(n):
            global deepest
            deepest = n
            return hot(n + 1) + 1
        for limit in range(60, 75):
            sys.setrecursionlimit(limit)
            try:
                hot(0)
            except RecursionError:
                print(deepest)
    """
    assert harness.regions_run(harness.compare(source), function="hot")


SHAPES = """
    class Square:
        def __init__(self):
            self.side = 2
        def area(self):
            return self.side * self.side
    class Line:
        def __init__(self):
            self.start, self.side = 0, 3
        def area(self):
            return 0
    def hot(shapes):
        total = 0
        for shape in shapes:
            total += shape.side + shape.area()
        return total
    print(hot([{}] * 300))
"""


@pytest.mark.parametrize(("shapes", "is_split"), [("Square(), Line()", True), ("Square(), Square()", False)])
def test_paths_stay_apart_only_while_they_know_different_classes(shapes, is_split):
    stats = harness.compare(SHAPES.format(shapes))
    assert harness.regions_run(stats, function="hot")
    assert bool(stats["rules"]["split_by_class"]) == is_split
