# mode: debug
def worker5(int6, float7):
    tally8 = 0
    while (clock9 := tally8) < 40:
        tally8 += 1
        match {'k': 1, 'j': (1 << clock9 % 35 + 30) % 2305843009213693951}:
            case 's':
                pass
            case {'k': int14}:
                pass
            case _:
                pass
for arguments in [(3, 0.5)]:
    worker5(*arguments)
