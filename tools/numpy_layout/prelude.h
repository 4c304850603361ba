// What the expressions in entries.txt are compiled against.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define NO_IMPORT
#include <Python.h>
#include <stddef.h>
#include <numpy/ndarraytypes.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>

// tools/layout asks whether a member has one of these types of CPython's.
typedef struct { int unused; } _PyStackRef;
typedef struct { int unused; } _Py_CODEUNIT;
typedef struct { int unused; } intrinsic_func1;
typedef struct { int unused; } intrinsic_func2;
