# uops: _RAISE _RAISE_FROM _RAISE_AGAIN _RERAISE _RERAISE_AT _RERAISE_FROM_ASYNC_FOR _RETURN_VALUE_SEEN
import sys
import traceback

from driver import cases, each

log = []


class Noisy:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        caller = sys._getframe(1)
        log.append((self.name, caller.f_code.co_name, caller.f_lineno, repr(sys.exception())))

    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        log.append((self.name, kind and kind.__name__))
        return self.name == "swallow"


class Odd(Exception):
    def __new__(cls):
        return 5


def story(error):
    frames = [(frame.f_code.co_name, line, frame.f_lineno) for frame, line in traceback.walk_tb(error.__traceback__)]
    inner = [sorted(map(repr, frame.f_locals)) for frame, _ in traceback.walk_tb(error.__traceback__.tb_next)]
    told, log[:] = log[:], []
    return repr(error), repr(error.__cause__), repr(error.__context__), error.__suppress_context__, frames, inner, told


@cases(*each(ValueError, KeyError("k"), 3, int, Odd, None))
def plain(given):
    try:
        raise given
    except Exception as error:
        return story(error)


@cases(*each(None, OSError, OSError(2), 3, Odd))
def chained(cause):
    try:
        try:
            {}[1]
        except KeyError:
            raise ValueError(1) from cause
    except Exception as error:
        return story(error)


def inner(divisor):
    first, scaled = Noisy("first"), divisor * 1.5
    return [Noisy("on the stack"), scaled, first, 1 // divisor][3]


def guarded(divisor, name):
    try:
        with Noisy(name):
            return inner(divisor)
    except OverflowError:
        return "never"
    finally:
        log.append("finally")


def again(divisor, name):
    try:
        return guarded(divisor, name)
    except ZeroDivisionError:
        if name == "bare":
            raise
        return "handled"


@cases((0, "bare"), (0, "swallow"), (1, "bare"), (0, "other"), ("", "bare"))
def through_callees(divisor, name):
    try:
        return again(divisor, name), log[:]
    except Exception as error:
        return story(error)


def nothing_to_raise():
    raise


@cases((True,), (False,))
def bare(is_handling):
    try:
        if not is_handling:
            nothing_to_raise()
        try:
            int("x")
        except ValueError:
            nothing_to_raise()
    except Exception as error:
        return story(error)


def descend(depth, catches_at):
    mine = Noisy(depth)
    if depth == 0:
        raise LookupError(mine.name)
    if depth != catches_at:
        return descend(depth - 1, catches_at) + 1
    try:
        return descend(depth - 1, catches_at)
    except LookupError as error:
        return len(story(error)[4])


@cases((7, 5), (7, 1), (7, 9), (2, 2))
def through_real_calls(depth, catches_at):
    try:
        return descend(depth, catches_at), log[:]
    except LookupError as error:
        return story(error)


def tolerant(values):
    for value in values:
        try:
            yield 10 // value
        except ZeroDivisionError:
            yield sys.exception()


@cases(*each([1, 0, 2, 0], [0] * 5, [1, None]))
def in_a_generator(values):
    return [(repr(item), sys.exception()) for item in tolerant(values)]


async def counting(limit, failure):
    for number in range(limit):
        yield number
    if failure:
        raise failure


class Failing:
    def __aiter__(self):
        return self

    def __anext__(self):
        raise OSError


async def add_up(failure):
    total = 0
    for _ in range(6):
        try:
            async for number in counting(3, failure):
                total += number
        except OSError as error:
            total += len(story(error)[4])
        try:
            async for number in Failing():
                total += number
        except OSError:
            total += 1
    return total


@cases(*each(None, OSError, ValueError))
def async_loops(failure):
    try:
        add_up(failure).send(None)
    except StopIteration as stop:
        return stop.value


def own_frame(value):
    kept = [value * 0.5]
    return sys._getframe() if value else kept


@cases(*each(0, 3))
def frames_that_outlive(value):
    frame = own_frame(value)
    return (frame.f_locals, frame.f_lineno, frame.f_back.f_code.co_name) if value else frame
