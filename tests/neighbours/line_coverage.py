"""coverage.py, with each of its cores, sees every line and branch of code that was compiled before it started."""

import coverage


def classify(n):
    if n % 2:
        return 1
    if n < 0:
        return -1
    return 0


def loop(n):
    total = 0
    for i in range(n):
        total += classify(i)
    return total


for core in ("ctrace", "pytrace", "sysmon"):
    print(loop(200_000))
    measure = coverage.Coverage(data_file=None, config_file=False, branch=True, include=[__file__])
    measure.set_option("run:core", core)
    measure.start()
    loop(2000)
    measure.stop()
    print(core, sorted(measure.get_data().lines(__file__)), sorted(measure.get_data().arcs(__file__)))
