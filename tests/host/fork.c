// What a fork of CPython changes in order to embed uoplift. It uses the C API and nothing else of ours.
#include "host.h"

// Has CPython's recorder start where a hot exit leads.
static bool record_side_trace(void *current, void *instruction, void *context) {
    static _Py_CODEUNIT scratch[2];  // the recorder ends by resetting the counter of the instruction that began it
    _PyInterpreterFrame *frame = current;
    _Py_CODEUNIT *start = instruction;
    PyThreadState *thread = PyThreadState_Get();
    tally.hot_exits++;
    if (start->op.code == ENTER_EXECUTOR ||
        !_PyJit_TryInitializeTracing(thread, frame, start, start, start, frame->stackpointer, /* chain_depth */ 1, NULL,
                                     start->op.arg, NULL)) {
        return false;
    }
    ((_PyThreadStateImpl *)thread)->jit_tracer_state->initial_state.jump_backward_instr = scratch;
    return true;
}

uoplift_status fork_start(const char *const *options, bool side_traces) {
    uoplift_host host = {_PyOpcode_uop_name, MAX_UOP_ID + 1, side_traces ? record_side_trace : NULL, NULL, options};
    return uoplift_start(UOPLIFT_ABI_VERSION, &host);
}

// The body of _PyOptimizer_Optimize. It returns 1 if the trace was taken.
int fork_optimize(_PyInterpreterFrame *frame, PyThreadState *thread) {
    _PyJitTracerState *tracer = ((_PyThreadStateImpl *)thread)->jit_tracer_state;
    _PyJitTracerInitialState *initial = &tracer->initial_state;
    uoplift_trace trace = {initial->code, tracer->code_buffer.start, uop_buffer_length(&tracer->code_buffer)};
    if (initial->chain_depth > 0) {
        return count(uoplift_add_side_trace(&trace), &tally.side_traces);
    }
    void *executor;
    if (!count(uoplift_make_executor(&trace, &executor), &tally.executors)) {
        return 0;
    }
    bool installed = install_executor(initial->code, initial->start_instr, executor);
    Py_DECREF(executor);
    return installed;
}
