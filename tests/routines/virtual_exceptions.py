"""An exception that is made late, or never, leaves the same trail as one that is made at once."""

import contextlib
import sys
import traceback
import types

from driver import Noisy, check, log

kept = []
TABLE = {"present": 1}


class Rejected(Exception):
    def __init__(self, why, load=None):
        super().__init__(why)
        self.load = load


class Box:
    def __init__(self):
        self.table = {}

    def __getitem__(self, key):
        return self.table[key]

    def __getattr__(self, name):
        return (
            self.table[name] if name == "keyed" else self.absent_too if name == "absent" else fail(AttributeError(name))
        )


BOX = Box()


def story(error):
    if error is None:
        return None
    entries, entry = [], error.__traceback__
    while entry:
        frame = entry.tb_frame
        names = {
            name: value if type(value) in (int, float) else type(value).__name__
            for name, value in frame.f_locals.items()
        }
        back = frame.f_back and frame.f_back.f_code.co_name
        entries.append((frame.f_code.co_name, entry.tb_lineno, entry.tb_lasti, frame.f_lasti, names, back))
        entry = entry.tb_next
    lookup = getattr(error, "name", None), type(getattr(error, "obj", None)).__name__
    chain = story(error.__context__), story(error.__cause__), error.__suppress_context__
    return type(error).__name__, len(error.args), entries, lookup, chain


def look():
    return story(sys.exception())


def fail(error):
    raise error


def reject(first, second, scale):
    scaled = scale * 1.5
    raise Rejected("why", scaled)


def relay(first, second, scale):
    return reject(second, None, scale) + 1


def tidy(first, scale):
    try:
        return relay(first, 1, scale)
    finally:
        scale += 1


def translate(key, how):
    try:
        return TABLE[key]
    except KeyError as error:
        if how == 0:
            raise
        if how == 1:
            raise ValueError(key)  # noqa: B904
        if how == 2:
            raise ValueError(key) from None
        raise ValueError(key) from error


@check
def looked_at_now_and_then(n):
    try:
        return tidy(None, n % 4)
    except Rejected as error:
        return look() if n % 4 == 0 else error.load if n % 4 == 1 else story(error) if n % 4 == 2 else None


@check
def looked_at_only_after_an_exit(n):
    try:
        return tidy(None, n % 4)
    except Rejected:
        return look() if n > 140 else None


def quietly(n):
    try:
        return translate("absent", n % 4)
    except (KeyError, ValueError):  # fmt: skip
        return look() if n > 130 else sys.exception


@check
def caught_in_a_callee(n):
    return quietly(n), look()


def handed_back(n):
    try:
        translate("absent", n % 4)
    except Exception as error:
        return error


@check
def outlives_the_frame_that_caught_it(n):
    error = handed_back(n)
    return story(error) if n > 100 else None


@check
def stored_away(n):
    try:
        relay(1, 2, n % 4)
    except Rejected as error:
        kept.append(error)
    return story(kept.pop())


@check
def locals_die_with_the_traceback(n):
    values = [Noisy("a"), Noisy("b"), Noisy("c")]
    try:
        tidy(values.pop(), 1) if n % 2 else reject(values.pop(), values.pop(), 1)
    except Rejected:
        log.append("handling")
    log.append("handled")


def hold_three(values):
    first, second = values.pop(), values.pop()
    hold_one(values.pop(), values)


def hold_one(third, values):
    raise Rejected(values.pop(), values.pop())


@check
def parts_die_in_order(n):
    values = [Noisy(name) for name in "abcdef"]
    try:
        try:
            raise KeyError(values.pop())
        except KeyError:
            hold_three(values)
    except Rejected:
        log.append(look() if n % 4 == 0 else "handling")
    log.append("handled")


class Placed:
    def __del__(self):
        log.append((sys._getframe(1).f_code.co_name, look()))


def with_a_temporary(values):
    return [values.pop(), fail(KeyError(1))]


@check
def a_temporary_dies_in_its_frame(n):
    values = [Placed()]
    try:
        with_a_temporary(values)
    except KeyError:
        log.append("handling")


@check
def nested_handlers(n):
    try:
        TABLE[0]
    except KeyError:
        try:
            BOX[n % 4]
        except KeyError:
            log.append(n % 4 == 0 and look())
        log.append(n % 4 == 1 and look())
    return look()


@check
def a_helper_raises_in_the_handler(n):
    try:
        TABLE[0]
    except KeyError:
        return "abc".index("a" if n < 120 or n % 2 else "z")


def under_a_handler(n):
    try:
        TABLE[0]
    except KeyError as error:
        return story(error) if n % 2 else None


@check
def context_from_outside(n):
    try:
        int("x")
    except ValueError:
        return under_a_handler(n)


@check
def through_hidden_frames(n):
    try:
        return BOX.keyed if n % 4 == 0 else BOX.absent if n % 4 == 1 else getattr(BOX, "other", 5) + hasattr(BOX, "a")
    except Exception as error:
        return story(error) if n > 60 else None


class Renamed:
    pass


@check
def the_message_has_the_name_of_its_time(n):
    owner, Renamed.__name__ = Renamed(), "Before"
    return [message(owner) for _ in range(4)]


def message(owner):
    try:
        return owner.absent
    except AttributeError as error:
        vars(type)["__name__"].__set__(Renamed, Renamed.__name__[::-1])
        return str(error)


def catching(count):
    for number in range(count):
        try:
            TABLE[number]
        except KeyError:
            yield number % 2 and look()
            yield look()
        yield look()


@check
def in_a_generator(n):
    try:
        TABLE[0]
    except KeyError:
        return [(item, n % 2 and look()) for item in catching(2)], [*catching(2)]


@check
def a_loop_in_the_handler(n):
    total = 0
    for number in range(6):
        try:
            total += TABLE["present" if number % 3 else number]
        except KeyError:
            for step in range(n % 4):
                total += step
            total += 1 if n % 2 else 2
    return total, look()


@contextlib.contextmanager
def managed(how):
    log.append("enter")
    try:
        yield how
    except KeyError:
        log.append(look()[:2])
    if how == 3:
        yield


@check
def context_manager(n):
    with managed(n % 4) as how:
        if how == 1:
            TABLE[0]
        if how == 2:
            raise OSError
    return look()


def makes_a_cycle(load):
    error = Rejected("cycle")
    raise error


@check
def a_cycle_keeps_the_frame(n):
    values = [types.SimpleNamespace()]
    probe = values[0]
    try:
        makes_a_cycle(values.pop())
    except Rejected:
        pass
    return sys.getrefcount(probe)


@check
def counts_in_the_handler(n):
    probe = types.SimpleNamespace()
    try:
        relay(probe, probe, 1)
    except Rejected as error:
        return sys.getrefcount(probe), sys.getrefcount(error), sys.getrefcount(error.__traceback__.tb_frame)


@check
def printed(n):
    try:
        translate("absent", n % 4)
    except Exception:
        return traceback.format_exc() if n % 16 < 4 else None


def yielding_errors(count):
    for number in range(count):
        try:
            relay(1, 2, number)
        except Rejected as error:
            kept_here = error if number else None
        yield kept_here


@check
def under_an_inlined_generator(n):
    total = sum(len(str(quietly(n + step))) > 0 for step in range(3))
    return total, [story(error) for error in yielding_errors(2)] if n % 2 else sum(1 for _ in yielding_errors(2))
