// uoplift inside a Python runtime. Generated from src/capi by `UPDATE_EXPECT=1 cargo test --lib capi`.
//
// Threads: unless a function says otherwise, call it with the main interpreter's GIL held.
// Ownership: every pointer argument is borrowed until the function returns, and no reference is taken to any object.
// Errors: no function sets a Python exception or unwinds.

#ifndef UOPLIFT_H
#define UOPLIFT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UOPLIFT_ABI_VERSION 1

// After anything but UOPLIFT_OK, uoplift_last_error() gives the reason.
typedef enum {
    UOPLIFT_OK = 0,
    UOPLIFT_DECLINED = 1,     // the request is sound, and the program is better left to the interpreter
    UOPLIFT_BAD_ARGUMENT = 2,
    UOPLIFT_UNAVAILABLE = 3,  // this interpreter is not supported, or uoplift_start() has not succeeded
    UOPLIFT_FAULT = 4,        // a bug in uoplift; the program can go on
} uoplift_status;

// A trace as CPython's recorder leaves it for _PyOptimizer_Optimize, with its recorded values still alive.
typedef struct {
    void *code;        // the PyCodeObject in which it starts
    const void *uops;  // an array of _PyUOpInstruction, from _START_EXECUTOR on
    size_t length;
} uoplift_trace;

// Hears that the program keeps leaving the host's traces, and is about to run `instruction` (a _Py_CODEUNIT) in the
// current `frame` (a _PyInterpreterFrame, with its stack pointer stored). It returns true if it has begun a recording
// there with _PyJit_TryInitializeTracing, which the interpreter is then told to carry out. An exit that gets no side
// trace is reported again, at growing intervals. This runs with the GIL, and must not run Python code or call uoplift.
typedef bool (*uoplift_hot_exit_fn)(void *frame, void *instruction, void *context);

typedef struct {
    const char *const *uop_names;     // _PyOpcode_uop_name: indexed by opcode, with NULL for a number that is not used
    size_t uop_count;                 // the length of that array
    uoplift_hot_exit_fn on_hot_exit;  // NULL if the host records no side traces
    void *context;                    // passed to on_hot_exit until uoplift_stop()
    const char *const *options;       // NULL, or a NULL-terminated list such as {"exit_threshold=50", NULL}
} uoplift_host;

// The release of the library, in static storage. Any thread may call this.
const char *uoplift_version(void);

// Why this thread's last failed call failed. The text lasts until its next one fails. No GIL is needed.
const char *uoplift_last_error(void);

// Checks the interpreter's layout, and starts the compile thread. Pass UOPLIFT_ABI_VERSION. From here on the host
// must not make executors with CPython's optimizer. Starting again stops first.
uoplift_status uoplift_start(uint32_t abi_version, const uoplift_host *host);

// Makes a _PyExecutorObject for a trace that starts at a JUMP_BACKWARD or a RESUME, and stores a new reference
// to it in `*executor`, or else NULL. The host may install it at that instruction and no other, as CPython's
// insert_executor() does. It observes the operands along the trace for some runs, and is then compiled in the
// background. uoplift detaches it if it does not pay. Its machine code is freed when the last executor of its
// loop or function is. No Python code runs, and the host can free the trace at once.
uoplift_status uoplift_make_executor(const uoplift_trace *trace, void **executor);

// Takes a trace that starts where a hot exit leads, even an empty one. There is nothing to install: each region
// with that exit grows along the trace, and is compiled again once that pays. No Python code runs, and the host
// can free the trace at once.
uoplift_status uoplift_add_side_trace(const uoplift_trace *trace);

// Discards all machine code that runs or inlines a PyCodeObject, or all of it for NULL. Code that is running
// leaves at its next check, and is freed after that. The executors stay installed, and observe their traces
// anew. Changes to globals and classes, monitoring, and the death of a code object need no such call.
uoplift_status uoplift_invalidate(void *code);

// Writes the statistics as JSON. Like snprintf, it returns the length that they need without the final NUL, and
// `buffer` can be NULL if `size` is 0. It returns 0 if uoplift is not started.
size_t uoplift_stats(char *buffer, size_t size);

// Stops the compile thread. Call it from PyOS_BeforeFork.
void uoplift_before_fork(void);

// Starts the compile thread again. Call it in the parent and in the child.
void uoplift_after_fork(void);

// Detaches every executor, frees the machine code and stops the compile thread. Call it before the interpreter is
// finalized. uoplift_start() can follow.
void uoplift_stop(void);

#ifdef __cplusplus
}
#endif

#endif
