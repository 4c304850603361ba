// Plays a fork of CPython that embeds uoplift, from inside a stock one. It uses the C API and nothing else of ours.
//
// A fork has counters on JUMP_BACKWARD and RESUME, and a place where a finished trace goes to the optimizer. Neither
// can be reached from outside, so the first half of this file makes both. The second half is what a fork would add.
#define Py_BUILD_CORE_MODULE
#define _Py_TIER2 3
#define _Py_JIT
#define NEED_OPCODE_METADATA
#include <Python.h>
#include "internal/pycore_code.h"
#include "internal/pycore_interpframe.h"
#include "internal/pycore_opcode_metadata.h"
#include "internal/pycore_optimizer.h"
#include "internal/pycore_tstate.h"

#include <uoplift.h>

static void trace_finished(PyCodeObject *code, const _PyUOpInstruction *uops, int length);

// ---- Standing in for the fork's interpreter ----

enum { THRESHOLD = 64, MAX_EXECUTORS = 256 };

// An executor that counts arrivals and starts CPython's recorder. On the arrival after that it hands over the trace
// and removes itself, which it cannot do while the recorder may be stopping at it.
typedef struct {
    _PyExecutorObject executor;
    _Py_CODEUNIT *next;
    long count;
    PyObject *trace;  // bytes
} Counter;

static PyObject *get_opcode(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromLong(((Counter *)self)->executor.vm_data.opcode);
}

static PyObject *get_oparg(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromLong(((Counter *)self)->executor.vm_data.oparg);
}

typedef struct {
    PyObject_HEAD
    Counter *counter;
} Marker;

static void counter_dealloc(PyObject *self) {
    Py_XDECREF(((Counter *)self)->trace);
    PyObject_Free(self);
}

static PyMethodDef counter_methods[] = {
    {"get_opcode", get_opcode, METH_NOARGS}, {"get_oparg", get_oparg, METH_NOARGS}, {NULL}};
static PyTypeObject CounterType = {PyVarObject_HEAD_INIT(NULL, 0) "host.Counter", sizeof(Counter),
                                   .tp_dealloc = counter_dealloc, .tp_methods = counter_methods};

// Removes the counters that lead to one instruction: a loop has one for each `continue`.
static void remove_counters(PyCodeObject *code, _Py_CODEUNIT *next) {
    for (int i = 0; code->co_executors && i < code->co_executors->size; i++) {
        _PyExecutorObject *executor = code->co_executors->executors[i];
        if (executor && Py_IS_TYPE(executor, &CounterType) && ((Counter *)executor)->next == next) {
            _Py_ExecutorDetach(executor);
        }
    }
}

// The recorder releases its recorded values in order as a recording ends, so the first dies while the trace is whole.
static void marker_dealloc(PyObject *self) {
    _PyJitUopBuffer *uops = &((_PyThreadStateImpl *)PyThreadState_Get())->jit_tracer_state->code_buffer;
    Counter *counter = ((Marker *)self)->counter;
    Py_ssize_t size = (char *)uops->next - (char *)uops->start;
    Py_XSETREF(counter->trace, PyBytes_FromStringAndSize((char *)uops->start, size));
    Py_DECREF(counter);
    PyObject_Free(self);
}

static PyTypeObject MarkerType = {PyVarObject_HEAD_INIT(NULL, 0) "host.Marker", sizeof(Marker),
                                  .tp_dealloc = marker_dealloc};

static bool start_recording(Counter *counter, _PyInterpreterFrame *frame, _PyStackRef *stack, PyThreadState *thread) {
    _PyVMData *site = &counter->executor.vm_data;
    _Py_CODEUNIT *start = counter->next;
    _Py_CODEUNIT *loop_end = site->opcode == JUMP_BACKWARD_NO_JIT ? _PyCode_CODE(site->code) + site->index : start;
    if (!_PyJit_TryInitializeTracing(thread, frame, start, start, loop_end, stack, 1, NULL, start->op.arg, NULL)) {
        return false;
    }
    _PyJitTracerState *tracer = ((_PyThreadStateImpl *)thread)->jit_tracer_state;
    static _Py_CODEUNIT scratch[2];  // the recorder ends by resetting the counter of this instruction
    tracer->initial_state.jump_backward_instr = scratch;
    _PyUOpInstruction *first = tracer->code_buffer.start + 1;
    first->opcode = _RECORD_TOS;
    Marker *marker = PyObject_New(Marker, &MarkerType);
    marker->counter = (Counter *)Py_NewRef(counter);
    first->operand0 = (uintptr_t)marker;
    return true;
}

// Returns the next instruction. Its lowest bit tells the interpreter to record.
__attribute__((used, visibility("hidden"))) uintptr_t
counter_reached(Counter *counter, _PyInterpreterFrame *frame, _PyStackRef *stack, PyThreadState *thread) {
    _Py_CODEUNIT *next = counter->next;
    frame->stackpointer = stack;
    if (!counter->trace) {
        return (uintptr_t)next | (++counter->count % THRESHOLD == 0 && start_recording(counter, frame, stack, thread));
    }
    PyObject *trace = Py_NewRef(counter->trace);
    remove_counters(_PyFrame_GetCode(frame), next);
    trace_finished(_PyFrame_GetCode(frame), (_PyUOpInstruction *)PyBytes_AS_STRING(trace),
                   PyBytes_GET_SIZE(trace) / sizeof(_PyUOpInstruction));
    Py_DECREF(trace);
    return (uintptr_t)next;
}

// The interpreter passes an executor's arguments in r12 to r15.
__asm__(".text\n.type counter_entry,@function\ncounter_entry:\n"
        "  mov %r12,%rdi\n  mov %r13,%rsi\n  mov %r14,%rdx\n  mov %r15,%rcx\n  jmp counter_reached\n");
void counter_entry(void);

static void add_counter(PyCodeObject *code, int index, int opcode, int next) {
    _PyExecutorArray *all = code->co_executors;
    int size = all ? all->size : 0;
    if (size == MAX_EXECUTORS) {
        return;
    }
    all = PyMem_Realloc(all, sizeof *all + size * sizeof(void *));
    Counter *counter = (Counter *)PyType_GenericAlloc(&CounterType, 0);
    if (!all || !counter) {
        Py_FatalError("out of memory");
    }
    _Py_CODEUNIT *instruction = _PyCode_CODE(code) + index;
    counter->next = _PyCode_CODE(code) + next;
    counter->executor.vm_data =
        (_PyVMData){.opcode = opcode, .oparg = instruction->op.arg, .valid = 1, .index = index, .code = code};
    counter->executor.jit_code = counter_entry;
    all->executors[size] = &counter->executor;
    all->size = all->capacity = size + 1;
    code->co_executors = all;
    instruction->op.code = ENTER_EXECUTOR;
    instruction->op.arg = size;
}

static int code_event(PyCodeEvent event, PyCodeObject *code) {
    if (event != PY_CODE_EVENT_CREATE || code->co_executors) {
        return 0;
    }
    bool suspends = code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
    for (int index = 0, prefix = 0, next; index < Py_SIZE(code); index = next) {
        _Py_CODEUNIT unit = _PyCode_CODE(code)[index];
        int opcode = _PyOpcode_Deopt[unit.op.code], oparg = prefix << 8 | unit.op.arg;
        next = index + 1 + _PyOpcode_Caches[opcode];
        prefix = opcode == EXTENDED_ARG ? oparg : 0;
        if (opcode == JUMP_BACKWARD) {
            add_counter(code, index, JUMP_BACKWARD_NO_JIT, next - oparg);
        } else if (opcode == RESUME && !suspends) {
            add_counter(code, index, RESUME_CHECK, next);
        }
    }
    return 0;
}

// ---- What a fork adds ----

static long accepted, refused, hot_exits;

static void trace_finished(PyCodeObject *code, const _PyUOpInstruction *uops, int length) {
    uoplift_trace trace = {code, uops, length};
    *(uoplift_offer(&trace) == UOPLIFT_OK ? &accepted : &refused) += 1;
}

static void count_exit(const uoplift_exit *exit, void *count) {
    *(long *)count += PyCode_Check(exit->code) && exit->reason[0] && exit->count > 0;
}

// ---- The module through which tests drive it ----

static PyObject *result(uoplift_status status) {
    return status == UOPLIFT_OK ? Py_None : PyErr_Format(PyExc_RuntimeError, "%d: %s", status, uoplift_last_error());
}

// Code that is made from here on gets counters.
static PyObject *start(PyObject *module, PyObject *args) {
    const char *options[5] = {NULL};
    static int watcher = -1;
    if (!PyArg_ParseTuple(args, "|ssss", options, options + 1, options + 2, options + 3) ||
        !result(uoplift_start(UOPLIFT_ABI_VERSION, options)) ||
        (watcher < 0 && (watcher = PyCode_AddWatcher(code_event)) < 0)) {
        return NULL;
    }
    return result(uoplift_on_hot_exit(count_exit, &hot_exits));
}

// Offers a made-up trace of one instruction, at `offset` code units into `code`.
static PyObject *offer(PyObject *module, PyObject *args) {
    PyObject *code;
    int offset;
    if (!PyArg_ParseTuple(args, "Oi", &code, &offset)) {
        return NULL;
    }
    uintptr_t first = (uintptr_t)code + offsetof(PyCodeObject, co_code_adaptive);
    _PyUOpInstruction uop = {.opcode = _SET_IP, .operand0 = first + offset * sizeof(_Py_CODEUNIT)};
    return result(uoplift_offer(&(uoplift_trace){code, &uop, 1}));
}

static PyObject *invalidate(PyObject *module, PyObject *code) {
    return result(uoplift_invalidate(code == Py_None ? NULL : code));
}

static PyObject *stats(PyObject *module, PyObject *Py_UNUSED(ignored)) {
    size_t size = uoplift_stats(NULL, 0) + 1;
    char *json = PyMem_Malloc(size);
    if (!json) {
        return PyErr_NoMemory();
    }
    uoplift_stats(json, size);
    PyObject *all = Py_BuildValue("slll", json, accepted, refused, hot_exits);
    PyMem_Free(json);
    return all;
}

#define WRAP(name)                                                          \
    static PyObject *name(PyObject *module, PyObject *Py_UNUSED(ignored)) { \
        uoplift_##name();                                                   \
        Py_RETURN_NONE;                                                     \
    }
WRAP(before_fork)
WRAP(after_fork)
WRAP(stop)

static PyMethodDef methods[] = {
    {"start", start, METH_VARARGS},
    {"offer", offer, METH_VARARGS},
    {"invalidate", invalidate, METH_O},
    {"stats", stats, METH_NOARGS},
    {"before_fork", before_fork, METH_NOARGS},
    {"after_fork", after_fork, METH_NOARGS},
    {"stop", stop, METH_NOARGS},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "host", NULL, -1, methods};

PyMODINIT_FUNC PyInit_host(void) {
    return PyType_Ready(&CounterType) < 0 || PyType_Ready(&MarkerType) < 0 ? NULL : PyModule_Create(&definition);
}
