// Shared by the two halves of the test host: fork.c, which a fork would add, and host.c, which stands in for rebuilding.
#define Py_BUILD_CORE_MODULE
#define _Py_TIER2 3
#define _Py_JIT
#include <Python.h>
#include "internal/pycore_code.h"
#include "internal/pycore_interpframe.h"
#include "internal/pycore_opcode_metadata.h"
#include "internal/pycore_optimizer.h"
#include "internal/pycore_tstate.h"
#include "internal/pycore_uop_metadata.h"

#include <uoplift.h>

uoplift_status fork_start(const char *const *options, bool side_traces);
int fork_optimize(_PyInterpreterFrame *frame, PyThreadState *thread);

// Stands for CPython's get_index_for_executor() and insert_executor(), which are static.
bool install_executor(PyCodeObject *code, _Py_CODEUNIT *instruction, _PyExecutorObject *executor);

extern struct tally {
    long executors, side_traces, hot_exits, declined, errors;
} tally;

// Adds one to `successes` or to another member of the tally, and says whether the call succeeded.
bool count(uoplift_status status, long *successes);
