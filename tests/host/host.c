// Turns a stock CPython into the fork of fork.c, without rebuilding it: an extension module that overwrites the start
// of _PyOptimizer_Optimize with a jump. CPython's own counters and recorder then run unchanged. x86-64 only.
#define NEED_OPCODE_METADATA
#include "host.h"

#include <sys/mman.h>

struct tally tally;

bool count(uoplift_status status, long *successes) {
    bool is_error = status == UOPLIFT_BAD_ARGUMENT || status == UOPLIFT_FAULT;
    *(status == UOPLIFT_OK ? successes : is_error ? &tally.errors : &tally.declined) += 1;
    return status == UOPLIFT_OK;
}

enum { MAX_EXECUTORS = 256 };

bool install_executor(PyCodeObject *code, _Py_CODEUNIT *instruction, _PyExecutorObject *executor) {
    if (instruction->op.code == ENTER_EXECUTOR) {
        _Py_ExecutorDetach(code->co_executors->executors[instruction->op.arg]);
    }
    _PyExecutorArray *all = code->co_executors;
    int size = all ? all->size : 0;
    if (size == MAX_EXECUTORS || !(all = PyMem_Realloc(all, sizeof *all + size * sizeof executor))) {
        return false;
    }
    code->co_executors = all;
    all->size = all->capacity = size + 1;
    all->executors[size] = (_PyExecutorObject *)Py_NewRef(executor);
    executor->vm_data.code = code;
    executor->vm_data.index = instruction - _PyCode_CODE(code);
    executor->vm_data.opcode = instruction->op.code;
    executor->vm_data.oparg = instruction->op.arg;
    *instruction = (_Py_CODEUNIT){.op = {ENTER_EXECUTOR, size}};
    return true;
}

// ---- Replacing the optimizer ----

typedef int Optimizer(_PyInterpreterFrame *, PyThreadState *);

// movabs rax, target; jmp rax
typedef struct __attribute__((packed)) {
    uint16_t move;
    Optimizer *target;
    uint16_t jump;
} Jump;

static Jump original;
static PyObject *interceptor;

static void begin_optimizer_with(Jump bytes) {
    uintptr_t start = (uintptr_t)_PyOptimizer_Optimize, page = start & -sysconf(_SC_PAGESIZE);
    if (mprotect((void *)page, start + sizeof bytes - page, PROT_READ | PROT_WRITE | PROT_EXEC)) {
        Py_FatalError("the interpreter's code cannot be changed");
    }
    memcpy((void *)start, &bytes, sizeof bytes);
    mprotect((void *)page, start + sizeof bytes - page, PROT_READ | PROT_EXEC);
}

static int optimize(_PyInterpreterFrame *frame, PyThreadState *thread) {
    if (!interceptor) {
        return fork_optimize(frame, thread);
    }
    _PyJitTracerState *tracer = ((_PyThreadStateImpl *)thread)->jit_tracer_state;
    _PyJitTracerInitialState *initial = &tracer->initial_state;
    PyObject *names = PyTuple_New(uop_buffer_length(&tracer->code_buffer));
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); i++) {
        PyTuple_SET_ITEM(names, i, PyUnicode_FromString(_PyOpcode_uop_name[tracer->code_buffer.start[i].opcode]));
    }
    int offset = (char *)initial->start_instr - initial->code->co_code_adaptive;
    PyObject *taken = PyObject_CallFunction(interceptor, "OiNN", initial->code, offset, names, PyLong_FromVoidPtr(frame));
    int result = taken ? PyObject_IsTrue(taken) : -1;
    Py_XDECREF(taken);
    return result;
}

static void replace_optimizer(void) { begin_optimizer_with((Jump){0xb848, optimize, 0xe0ff}); }

// ---- The module through which tests and benchmarks drive it ----

static PyObject *result(uoplift_status status) {
    return status == UOPLIFT_OK ? Py_None : PyErr_Format(PyExc_RuntimeError, "%d: %s", status, uoplift_last_error());
}

// record(): code that first runs from here on gets CPython's counters, and its traces go to fork.c.
static PyObject *record(PyObject *module, PyObject *Py_UNUSED(ignored)) {
    replace_optimizer();
    PyInterpreterState_Get()->jit = true;
    Py_RETURN_NONE;
}

// start(*options, side_traces=True)
static PyObject *start(PyObject *module, PyObject *args, PyObject *keywords) {
    const char *options[7] = {NULL};
    int side_traces = true;
    static char *names[] = {"", "", "", "", "", "", "side_traces", NULL};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|ssssss$p", names, options, options + 1, options + 2, options + 3,
                                     options + 4, options + 5, &side_traces)) {
        return NULL;
    }
    return result(fork_start(options, side_traces));
}

// intercept(function): each trace goes to function(code, byte offset, names of its uops, frame) instead. That can pass
// the frame on to one of the next two, and returns whether the trace was taken.
static PyObject *intercept(PyObject *module, PyObject *function) {
    Py_XSETREF(interceptor, Py_NewRef(function));
    Py_RETURN_NONE;
}

static PyObject *optimize_with_uoplift(PyObject *module, PyObject *frame) {
    return PyBool_FromLong(fork_optimize(PyLong_AsVoidPtr(frame), PyThreadState_Get()));
}

static PyObject *optimize_with_cpython(PyObject *module, PyObject *frame) {
    begin_optimizer_with(original);
    int taken = _PyOptimizer_Optimize(PyLong_AsVoidPtr(frame), PyThreadState_Get());
    replace_optimizer();
    return taken < 0 ? NULL : PyBool_FromLong(taken);
}

// make_executor(code, byte offset, name of a uop): returns the executor for a made-up trace of that one uop.
static PyObject *make_executor(PyObject *module, PyObject *args) {
    PyObject *code;
    int offset;
    const char *name;
    if (!PyArg_ParseTuple(args, "Ois", &code, &offset, &name)) {
        return NULL;
    }
    _PyUOpInstruction uop = {.operand0 = (uintptr_t)code + offsetof(PyCodeObject, co_code_adaptive) + offset};
    while (uop.opcode < MAX_UOP_ID && (!_PyOpcode_uop_name[uop.opcode] || strcmp(_PyOpcode_uop_name[uop.opcode], name))) {
        uop.opcode++;
    }
    void *executor;
    return result(uoplift_make_executor(&(uoplift_trace){code, &uop, 1}, &executor)) ? executor : NULL;
}

// detach(code): takes its executors out, as a runtime does with those that have gone cold.
static PyObject *detach(PyObject *module, PyObject *code) {
    _PyExecutorArray *all = ((PyCodeObject *)code)->co_executors;
    for (int i = 0; all && i < all->size; i++) {
        if (all->executors[i]) {
            _Py_ExecutorDetach(all->executors[i]);
        }
    }
    Py_RETURN_NONE;
}

static PyObject *invalidate(PyObject *module, PyObject *code) {
    return result(uoplift_invalidate(code == Py_None ? NULL : code));
}

// uoplift's statistics, as JSON.
static PyObject *stats(PyObject *module, PyObject *Py_UNUSED(ignored)) {
    size_t size = uoplift_stats(NULL, 0) + 1;
    char *json = PyMem_Malloc(size);
    if (!json) {
        return PyErr_NoMemory();
    }
    uoplift_stats(json, size);
    PyObject *text = PyUnicode_FromString(json);
    PyMem_Free(json);
    return text;
}

static PyObject *get_tally(PyObject *module, PyObject *Py_UNUSED(ignored)) {
    return Py_BuildValue("{slslslslsl}", "executors", tally.executors, "side_traces", tally.side_traces, "hot_exits",
                         tally.hot_exits, "declined", tally.declined, "errors", tally.errors);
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
    {"record", record, METH_NOARGS},
    {"start", _PyCFunction_CAST(start), METH_VARARGS | METH_KEYWORDS},
    {"intercept", intercept, METH_O},
    {"optimize_with_uoplift", optimize_with_uoplift, METH_O},
    {"optimize_with_cpython", optimize_with_cpython, METH_O},
    {"make_executor", make_executor, METH_VARARGS},
    {"detach", detach, METH_O},
    {"invalidate", invalidate, METH_O},
    {"stats", stats, METH_NOARGS},
    {"tally", get_tally, METH_NOARGS},
    {"before_fork", before_fork, METH_NOARGS},
    {"after_fork", after_fork, METH_NOARGS},
    {"stop", stop, METH_NOARGS},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "host", NULL, -1, methods};

PyMODINIT_FUNC PyInit_host(void) {
    memcpy(&original, (void *)_PyOptimizer_Optimize, sizeof original);
    return PyModule_Create(&definition);
}
