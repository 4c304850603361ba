// uoplift inside a Python runtime. Generated from src/capi by `UPDATE_EXPECT=1 cargo test --lib capi`.
//
// Threads: unless a function says otherwise, call it with the main interpreter's GIL held.
// Ownership: every pointer argument is borrowed until the function returns, and no reference is taken to any object.
// Errors: no function sets a Python exception or unwinds.

#ifndef UOPLIFT_H
#define UOPLIFT_H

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

// A trace as CPython's recorder leaves it, before CPython's optimizer has seen it.
typedef struct {
    void *code;        // the PyCodeObject in which it starts
    const void *uops;  // an array of _PyUOpInstruction
    size_t length;
} uoplift_trace;

typedef struct {
    void *code;          // the PyCodeObject in which the interpreter goes on
    uint32_t offset;     // of the instruction, in code units
    const char *reason;  // as in the statistics, such as "guard_failed"
    uint64_t count;      // how often this exit has been taken
} uoplift_exit;

// Runs with the GIL. It must not run Python code or call uoplift, and `exit` is valid only until it returns.
typedef void (*uoplift_hot_exit_fn)(const uoplift_exit *exit, void *context);

// The release of the library, in static storage. Any thread may call this.
const char *uoplift_version(void);

// Why this thread's last failed call failed. The text lasts until its next one fails. No GIL is needed.
const char *uoplift_last_error(void);

// Checks the interpreter's layout, and starts the compile thread. Pass UOPLIFT_ABI_VERSION, and NULL or a
// NULL-terminated list of options such as "exit_threshold=50". From here on the host must not make executors
// with CPython's optimizer.
uoplift_status uoplift_start(uint32_t abi_version, const char *const *options);

// Takes over the innermost loop, or else the function, in which a trace starts. A side trace is offered in
// the same way. uoplift installs and owns the executors, so the host must have none of its own on the loop's
// JUMP_BACKWARD or the function's RESUME. No Python code runs, and the host can free the trace at once.
uoplift_status uoplift_offer(const uoplift_trace *trace);

// Has `listener` called, at growing intervals, for exits that are taken often. NULL removes it. uoplift grows
// its regions by itself, so this asks nothing of the host.
uoplift_status uoplift_on_hot_exit(uoplift_hot_exit_fn listener, void *context);

// Discards all machine code that runs or inlines a PyCodeObject, or all of it for NULL. Code that is running
// leaves at its next check, and is freed after that. Changes to globals and classes, monitoring, and the death
// of a code object need no such call.
uoplift_status uoplift_invalidate(void *code);

// Writes the statistics as JSON. Like snprintf, it returns the length that they need without the final NUL, and
// `buffer` can be NULL if `size` is 0. It returns 0 if uoplift is not started.
size_t uoplift_stats(char *buffer, size_t size);

// Stops the compile thread. Call it from PyOS_BeforeFork.
void uoplift_before_fork(void);

// Starts the compile thread again. Call it in the parent and in the child.
void uoplift_after_fork(void);

// Removes every executor, frees the machine code and stops the compile thread. Call it before the interpreter is
// finalized. uoplift_start() can follow.
void uoplift_stop(void);

#ifdef __cplusplus
}
#endif

#endif
