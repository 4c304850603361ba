"""Compares the DSL with the instructions and uops in the installed CPython's headers.

Our uops are not CPython's, so one of those is covered if the DSL can run every instruction that it is a part of.
"""

import re
import sysconfig
from collections import defaultdict
from pathlib import Path

from tools.uop_reference import uop_reference

HEADERS = Path(sysconfig.get_path("include"), "internal")

NEVER_RECORDED = {"CACHE", "RESERVED", "EXTENDED_ARG", "ENTER_EXECUTOR", "TRACE_RECORD"}
# Only `throw()` reaches the one, and the other ends the interpreter's own loop.
LEFT_TO_THE_INTERPRETER = {"CLEANUP_THROW", "INTERPRETER_EXIT"}

# What CPython's recorder puts in place of an instruction's own uops.
STAND_INS = {
    r"_(FOR_ITER\w*|ITER_NEXT_LIST)_TIER_TWO|_GUARD_NOT_EXHAUSTED_\w+|_GUARD_NOS_ITER_VIRTUAL": "FOR_ITER",
    r"_SEND_\w+_TIER_TWO": "SEND",
    r"_GUARD_IS_TRUE_POP": "POP_JUMP_IF_TRUE",
    r"_GUARD_IS_FALSE_POP": "POP_JUMP_IF_FALSE",
    r"_GUARD_IS_NONE_POP": "POP_JUMP_IF_NONE",
    r"_GUARD_IS_NOT_NONE_POP": "POP_JUMP_IF_NOT_NONE",
    r"_TIER2_RESUME_CHECK|_CHECK_PERIODIC_IF_NOT_YIELD_FROM": "RESUME",
    r"_MAYBE_EXPAND_METHOD": "CALL",
    r"_MAYBE_EXPAND_METHOD_KW": "CALL_KW",
}
# These run none of the program: they hold a trace together.
PLUMBING = (
    r"_(START_EXECUTOR|MAKE_WARM|CHECK_VALIDITY|SET_IP|JUMP_TO_TOP|EXIT_TRACE|DEOPT|HANDLE_PENDING_AND_DEOPT|ERROR_POP_N"
    r"|(COLD_)?(DYNAMIC_)?EXIT|FATAL_ERROR|SPILL_OR_RELOAD|RECORD_CODE|GUARD_(IP|CODE_VERSION)_\w+)"
)
# Only CPython's optimizer writes these, in place of others.
OPTIMIZED = (
    r"\w+_(INPLACE|INPLACE_RIGHT|KNOWN_HASH|INLINE|INLINE_BORROW|OVERFLOWED)|_UNPACK_SEQUENCE_UNIQUE_\w+"
    r"|_GUARD_(BIT_IS_\w+|BINARY_OP_EXTEND_[LR]HS|BUILTINS_IS_CANONICAL|TYPE|TYPE_ITER|NOS_TYPE_VERSION)"
    r"|_GUARD_TOS_(FROZEN)?(DICT|SET)"
    r"|_(BINARY_OP_TRUEDIV_FLOAT|CHECK_STACK_SPACE_OPERAND|GET_ITER_TRAD|POP_TOP_NOP|RROT_3)"
)


def table(header, name):
    """The entries of a C array that has one named index on each line."""
    body = re.search(rf"\b{name}\[[^]]*\] = {{\n(.*?)\n}};", (HEADERS / header).read_text(), re.DOTALL)[1]
    return dict(re.findall(r"^ *\[([A-Z_]\w*)\] = (.*),$", body, re.MULTILINE))


def families():
    """The general instruction of each specialized one."""
    every = table("pycore_opcode_metadata.h", "_PyOpcode_Deopt")
    return {name: family for name, family in every.items() if not name.startswith("INSTRUMENTED_")}


def runnable():
    """The instructions that have a general form which does more than leave."""
    sections = uop_reference().split("\n### `")[1:]
    general = re.compile(r"^\| fallback \|.*\| `(?!_DEOPT`)", re.MULTILINE)
    return {section.partition("`")[0] for section in sections if general.search(section)}


def test_every_instruction_has_a_general_form():
    missing = set(families().values()) - runnable() - NEVER_RECORDED
    assert sorted(missing) == sorted(LEFT_TO_THE_INTERPRETER)


def test_every_uop_that_runs_code_is_covered():
    family_of, users = families(), defaultdict(set)
    for instruction, expansion in table("pycore_opcode_metadata.h", "_PyOpcode_macro_expansion").items():
        for uop in re.findall(r"{ (_\w+),", expansion):
            users[uop].add(family_of[instruction])

    def instructions(uop):
        stood_for = {instruction for pattern, instruction in STAND_INS.items() if re.fullmatch(pattern, uop)}
        # A number at the end is an oparg that has been built in.
        return users[uop] or stood_for or users[re.sub(r"_\d+$", "", uop)]

    uops, covered = table("pycore_uop_metadata.h", "_PyUop_Flags"), runnable()
    running = [uop for uop in uops if instructions(uop) or not re.fullmatch(f"{PLUMBING}|{OPTIMIZED}", uop)]
    assert len(running) > 300
    assert [uop for uop in running if not instructions(uop) or instructions(uop) - covered] == []
