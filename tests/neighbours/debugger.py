"""pdb stops inside a compiled loop, shows and changes its variables, steps, and lets it go on."""

import io
import pdb

N = 100_000
COMMANDS = "p i, total\nnext\nnext\nup\np i, total\n!total = 0.5\ndown\nstep\nstep\nwhere\ncontinue\n"


def term(i, debugger):
    if i == N:
        debugger.set_trace()
    doubled = i * 2
    return doubled + 1


def loop(debugger):
    total = 0
    for i in range(2 * N):
        value = term(i, debugger)
        total += value
    return total


for backend in ("settrace", "monitoring"):
    transcript = io.StringIO()
    debugger = pdb.Pdb(stdin=io.StringIO(COMMANDS), stdout=transcript, readrc=False, nosigint=True, backend=backend)
    print(loop(debugger))
    print(transcript.getvalue())
