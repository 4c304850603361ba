"""`faulthandler` dumps the stack from hot code that C code has called, itself through C code."""

import faulthandler
import re
import tempfile


def dump(is_wanted, file):
    if is_wanted:
        faulthandler.dump_traceback(file, all_threads=False)
    return is_wanted


def main(file):
    for i in range(300):
        tuple(map(lambda item, i=i: dump(i % 100 == 99 or i == 150 and item, file), [0, 1]))


with tempfile.TemporaryFile("w+") as file:
    main(file)
    file.seek(0)
    # A host of the JIT may have frames of its own below the program.
    print(re.sub(r"(in <module>\n)(  File .*\n)*", r"\1", file.read()))
