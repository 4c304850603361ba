/* Runs uoplift's aarch64 code inside an x86-64 process, with Unicorn. Preload it, and uoplift compiles for aarch64.
 *
 * The emulated processor sees the process's own memory at the same addresses. A jump out of the emulated code is a
 * call of a C function of the host: the emulator stops, makes the call, and spoils every register that the aarch64
 * calling convention lets a callee spoil. The GIL keeps it to one thread at a time. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unicorn/unicorn.h>

enum {
    ARENA_SIZE = 1 << 28,
    WINDOW_SIZE = 1 << 24, /* how much of the host's memory is shown at a time */
    STACK_SIZE = 1 << 15,
    RETURN_ADDRESS = 0x1000,
};
static const uint64_t SPOILED = 0xdeadbeefdeadbeef;

static uc_engine *engine;
static uint8_t *arena, *thunks;
static atomic_size_t arena_used = 16, thunks_used;
static uint64_t regions_run, host_calls;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void fail(const char *what, uint64_t detail) {
    fprintf(stderr, "aarch64 emulator: %s (%#lx)\n", what, detail);
    abort();
}

static void check(uc_err error) {
    if (error) fail(uc_strerror(error), 0);
}

static uint64_t get(int reg) {
    uint64_t value = 0;
    check(uc_reg_read(engine, reg, &value));
    return value;
}

static void set(int reg, uint64_t value) { check(uc_reg_write(engine, reg, &value)); }

static bool show_host_memory(uc_engine *uc, uc_mem_type type, uint64_t address, int size, int64_t value, void *data) {
    uint64_t window = address & -(uint64_t)WINDOW_SIZE;
    return window && !uc_mem_map_ptr(uc, window, WINDOW_SIZE, UC_PROT_READ | UC_PROT_WRITE, (void *)window);
}

static uint8_t *reserve(int protection) {
    uint8_t *start = mmap(0, ARENA_SIZE + WINDOW_SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) fail("no address space", 0);
    return start + (-(uintptr_t)start & (WINDOW_SIZE - 1));
}

static void reserve_arenas(void) {
    arena = reserve(PROT_READ | PROT_WRITE);
    thunks = reserve(PROT_READ | PROT_WRITE | PROT_EXEC);
}

static void start_engine(void) {
    uc_hook hook;
    check(uc_open(UC_ARCH_ARM64, UC_MODE_ARM, &engine));
    check(uc_ctl_set_tcg_buffer_size(engine, 1 << 26));
    check(uc_mem_map_ptr(engine, (uint64_t)arena, ARENA_SIZE, UC_PROT_READ | UC_PROT_EXEC, arena));
    check(uc_hook_add(engine, &hook, UC_HOOK_MEM_READ_UNMAPPED | UC_HOOK_MEM_WRITE_UNMAPPED, show_host_memory, 0, 1, 0));
    set(UC_ARM64_REG_CPACR_EL1, 3 << 20); /* floating point on */
}

/* On x86-64 this comes back in rax and xmm0, so it catches a result of either kind. */
typedef struct { uint64_t word; double real; } Result;
typedef Result (*HostFunction)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                               double, double, double, double);

static void call_host(uint64_t address) {
    uint64_t x[8];
    double d[4];
    for (int i = 0; i < 8; i++) x[i] = get(UC_ARM64_REG_X0 + i);
    for (int i = 0; i < 4; i++) check(uc_reg_read(engine, UC_ARM64_REG_D0 + i, &d[i]));
    if (get(UC_ARM64_REG_SP) % 16) fail("the stack is not aligned at a call", get(UC_ARM64_REG_LR));

    /* The callee may run other regions, or let other threads do so. */
    uc_context *context;
    check(uc_context_alloc(engine, &context));
    check(uc_context_save(engine, context));
    host_calls++;
    Result result = ((HostFunction)address)(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], d[0], d[1], d[2], d[3]);
    /* A second result is in rdx, which no C type reads together with those two. */
    uint64_t second;
    __asm__ volatile("" : "=d"(second), "+a"(result.word), "+Yz"(result.real));
    check(uc_context_restore(engine, context));
    uc_context_free(context);

    for (int i = 2; i <= 17; i++) set(UC_ARM64_REG_X0 + i, SPOILED);
    for (int i = 1; i < 32; i++)
        if (i < 8 || i > 15) set(UC_ARM64_REG_D0 + i, SPOILED);
    set(UC_ARM64_REG_X0, result.word);
    set(UC_ARM64_REG_X1, second);
    check(uc_reg_write(engine, UC_ARM64_REG_D0, &result.real));
}

static uint64_t run_region(uint64_t frame, uint64_t thread, uint64_t pc) {
    /* On the host's stack, so that compiled code's checks of the stack's depth work. */
    _Alignas(16) uint8_t stack[STACK_SIZE];
    uint64_t top = (uint64_t)(stack + STACK_SIZE);
    if (!engine) start_engine();
    regions_run++;
    set(UC_ARM64_REG_X0, frame);
    set(UC_ARM64_REG_X1, thread);
    set(UC_ARM64_REG_SP, top);
    set(UC_ARM64_REG_LR, RETURN_ADDRESS);
    for (int i = 19; i <= 28; i++) set(UC_ARM64_REG_X0 + i, frame + i);
    for (;;) {
        uc_err error = uc_emu_start(engine, pc, 0, 0, 0);
        pc = get(UC_ARM64_REG_PC);
        if (error != UC_ERR_FETCH_UNMAPPED && error != UC_ERR_FETCH_PROT) fail(uc_strerror(error), pc);
        if (get(UC_ARM64_REG_SP) < (uint64_t)stack) fail("the region's frame is too large", pc);
        if (pc == RETURN_ADDRESS) break;
        call_host(pc);
        pc = get(UC_ARM64_REG_LR);
    }
    if (get(UC_ARM64_REG_SP) != top) fail("the stack pointer was not restored", 0);
    for (int i = 19; i <= 28; i++)
        if (get(UC_ARM64_REG_X0 + i) != frame + i) fail("a register was not restored", i);
    return get(UC_ARM64_REG_X0);
}

/* Code is never freed, so no translation of it goes stale. */
void *uoplift_emulate_aarch64(const uint8_t *code, size_t size, bool is_region) {
    pthread_once(&once, reserve_arenas);
    size_t offset = atomic_fetch_add(&arena_used, (size + 31) & -32);
    if (offset + size > ARENA_SIZE) fail("too much code", size);
    uint8_t *copy = memcpy(arena + offset, code, size);
    if (!is_region) return copy;

    /* mov rdx, copy; mov rax, run_region; jmp rax */
    struct __attribute__((packed)) { uint16_t a; void *copy; uint16_t b; void *run; uint16_t c; } thunk =
        {0xba48, copy, 0xb848, run_region, 0xe0ff};
    return memcpy(thunks + atomic_fetch_add(&thunks_used, 32), &thunk, sizeof thunk);
}

/* Appends a line to the file that EMULATOR_LOG names: regions placed, regions entered, calls of the host. */
__attribute__((destructor)) static void report(void) {
    const char *path = getenv("EMULATOR_LOG");
    FILE *log = path && regions_run ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%zu %lu %lu\n", thunks_used / 32, regions_run, host_calls);
        fclose(log);
    }
}
