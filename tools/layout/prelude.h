// What the expressions in entries.txt are compiled against.
#define NDEBUG
#define Py_BUILD_CORE_MODULE
#define _Py_TIER2 3
#define _Py_JIT
#include <Python.h>
#include <datetime.h>
#include <frameobject.h>
#include <opcode.h>
#include <stddef.h>
#include "pycore_ceval.h"
#include "pycore_code.h"
#include "pycore_dict.h"
#include "pycore_frame.h"
#include "pycore_function.h"
#include "pycore_intrinsics.h"
#include "pycore_list.h"
#include "pycore_long.h"
#include "pycore_moduleobject.h"
#include "pycore_object.h"
#include "pycore_opcode_utils.h"
#include "pycore_optimizer.h"
#include "pycore_range.h"
#include "pycore_runtime.h"
#include "pycore_tstate.h"
#include "pycore_tuple.h"

// What an older series lacks is declared here, so that the structs that are ours and the names of types are the same.
#if PY_VERSION_HEX < 0x030f0000
typedef struct gc_stats { int unused; } gc_stats;
typedef struct gc_old_stats_buffer { int unused; } gc_old_stats_buffer;
typedef void (*_Py_iteritemfunc)(void);
#else
typedef struct gc_old_stats_buffer gc_old_stats_buffer;
typedef struct gc_stats gc_stats;
#endif
#if PY_VERSION_HEX < 0x030e0000
#define SINCE_3_14(...)
#include "pycore_stackref.h"
typedef struct { int unused; } _Py_SpecialMethod;
struct _Py_freelist { void *freelist; Py_ssize_t size; };
struct _Py_freelists { struct _Py_freelist floats, ints, lists, dicts, dictkeys, pymethodobjects, tuples[PyTuple_MAXSAVESIZE]; };
#else
#define SINCE_3_14(...) __VA_ARGS__
#include "pycore_interpframe.h"
#endif

typedef struct _Py_freelist _Py_freelist;
typedef struct _Py_freelists _Py_freelists;
typedef struct gc_generation gc_generation;
typedef struct gc_generation_stats gc_generation_stats;

#define DEFAULT_GC_THRESHOLD(generation) ((struct _gc_runtime_state){GC_GENERATION_INIT}).generations[generation].threshold

// These structs are in no header. src/cpython/self_test checks each against a live object.
typedef struct { PyObject_VAR_HEAD char *items; Py_ssize_t allocated; void *descr; } Array;
typedef struct { PyObject_HEAD PyObject *start, *stop, *step, *length; } Range;
typedef struct { PyObject_HEAD Py_ssize_t index; PyObject *iterator, *result, *long_index; } Enumerate;
typedef struct { PyObject_HEAD Py_ssize_t count; PyObject *iterators, *result; int strict; } Zip;
typedef struct { PyObject_HEAD PyObject *dict; Py_ssize_t used, position; PyObject *result; Py_ssize_t left; } DictIterator;
typedef struct { PyObject_VAR_HEAD void *ends[2]; Py_ssize_t indices[2], state, maxlen, spares[17]; } Deque;
typedef struct { PyObject_HEAD Py_ssize_t index; } TupleGetter;
typedef struct { PyObject_HEAD PyObject *set; Py_ssize_t used, position, left; } SetIterator;
typedef struct { PyObject_HEAD PyObject *iterators, *function; SINCE_3_14(int strict;) } Map;
typedef struct { PyObject_HEAD PyObject *function, *iterator; } Filter;
typedef struct { PyObject_HEAD PyObject *generator, *value; int state; } AsyncSend;
typedef struct { PyObject_HEAD PyObject *value; } AsyncYield;
typedef struct { PyObject_HEAD void *previous, *next; Py_hash_t hash; PyObject *key, *result; } CacheLink;
typedef struct {
    CacheLink root; void *call; int typed; PyObject *entries; Py_ssize_t hits; PyObject *function;
    Py_ssize_t limit, misses; PyObject *others[5];
} Cache;
typedef struct {
    PyObject_HEAD PyObject *function, *arguments, *keywords, *others[2];
    SINCE_3_14(PyObject *placeholder; Py_ssize_t placeholders;) void *call;
} Partial;
typedef struct { PyObject_HEAD Py_ssize_t count; PyObject *names; void *call; } AttrGetter;
typedef struct { PyObject_HEAD Py_ssize_t count; PyObject *keys; Py_ssize_t index; void *call; } ItemGetter;
typedef struct { PyObject_HEAD PyObject *source, *active; } Chain;
typedef struct { PyObject_HEAD PyObject *source; Py_ssize_t next, stop, step, count; } Islice;
typedef struct {
    PyObject_VAR_HEAD Py_ssize_t groups; PyObject *indices, *names, *source; int flags; PyObject *weak_references;
    int is_bytes; Py_ssize_t length; uint32_t code[];
} Pattern;
typedef struct { PyObject_VAR_HEAD PyObject *text, *spans, *pattern; Py_ssize_t from, to, last, groups, marks[]; } Match;
typedef struct { PyObject_HEAD Py_ssize_t sizes[2]; void *codes; PyObject *format; } Packer;
typedef struct { PyObject_HEAD PyObject *registry, *accepted, *refused; uint64_t refused_version; } AbcData;
typedef struct { PyTypeObject *data_class; uint64_t version; } AbcState;
typedef struct { PyObject_HEAD PyObject *getter, *setter; } Property;
typedef struct { PyObject_HEAD PyObject *function; } MethodWrapper;

// The bits of a string's state word that are set when the given bit-fields are.
#define UNICODE_STATE(...) \
    ((union { PyASCIIObject s; uint32_t w[sizeof(PyASCIIObject) / 4]; }){.s = {.state = {__VA_ARGS__}}}) \
        .w[offsetof(PyASCIIObject, state) / 4]
