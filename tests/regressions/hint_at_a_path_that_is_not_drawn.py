# mode: no-forward
log = []

def note(value):
    pass
int2 = 1
float3 = -2.75

def worker17(int18, float19):
    global float3
    sink21 = 0
    int22 = -1073741824
    str23 = '  pad '
    str24 = '😀!'
    for clock20 in range(40):
        try:
            for count28 in range(4):
                str29 = f'{int22}'[:6]
                for int30, int31 in zip((clock20 * (-9007199254740992 // 18) & 4294967295, int18, int2), (int2, count28, count28)):
                    pass
        except Exception as error:
            pass
for arguments in [(1, 1.5), (-3, 0.1)]:
    try:
        worker17(*arguments)
    except Exception as error:
        pass
