# mode: eager
# In 3.13 the collector tracks a dict only once that holds a container. One that it never hears of leaks its cycle.
import gc
import sys
import weakref


class Node:
    pass


def replaced_value():
    node = Node()
    node.links = {"parent": None}
    node.links["parent"] = node
    return node


def merged_value():
    node = Node()
    node.links = {"parent": None}
    node.links.update({"parent": node})
    return node


def function_attribute():
    def node():
        pass

    node.last = None
    node.last = node
    return node


def assigned_dict():
    node = Node()
    node.__dict__ = {"last": None}
    node.last = node
    return node


def shared_values():
    owner = Node()
    owner.number = 1
    members = owner.__dict__
    owner.node = Node()
    owner.node.back = members
    return owner.node


# CPython itself leaks the last of these before 3.13.5.
cases = [replaced_value, merged_value, function_attribute, assigned_dict]
for case in cases + [shared_values] * (sys.version_info >= (3, 13, 5)):
    references = [weakref.ref(case()) for _ in range(50)]
    gc.collect()
    print(case.__name__, sum(reference() is not None for reference in references))
