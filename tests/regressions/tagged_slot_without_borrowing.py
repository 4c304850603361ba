# mode: no-borrow
import sys
log = []

def stack():
    pass

def numbers(variables):
    return sorted([item for item in variables.items() if item[0][-1].isdigit() and type(item[1]) in (int, float)])

def worker22(int23, float24):
    for clock25 in range(40):
        if clock25 > 17:
            log.append((stack(), numbers(locals())))
        log.append(numbers(sys._getframe().f_locals))
for arguments in [(5, 2.0), (65537, 0.25), (False, 2 ** 70)]:
    worker22(*arguments)
