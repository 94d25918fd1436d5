#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Under AddressSanitizer, allocations get a guard zone and unused space is poisoned. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GUARD_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
enum { GUARD_BYTES = 0 };
#endif

enum { SMALLEST_BLOCK = 1024, USUAL_BLOCK = 256 * 1024, ALWAYS_RECYCLED = 16 << 20 };

/* Long arrays begin on a cache line, so that no vector of them straddles two. */
enum { CACHE_LINE = 64, LEAST_ALIGNED = 1024 };

struct gs_arena_block {
    gs_arena_block *next;
    size_t size;
    _Alignas(16) char data[];
};

struct gs_arena_cleanup {
    gs_arena_cleanup *next;
    void *object;
    void (*release)(void *);
};

static bool add_block(gs_arena *arena, size_t size) {
    /* Spares that are too small go, so that a reused arena holds no more than its largest job. */
    while (arena->spare && arena->spare->size < size) {
        gs_arena_block *small = arena->spare;
        arena->spare = small->next;
        arena->bytes -= small->size;
        arena->spare_bytes -= small->size;
        free(small);
    }
    gs_arena_block *block = arena->spare;
    if (block) {
        arena->spare = block->next;
        arena->spare_bytes -= block->size;
    } else {
        size_t usual = GS_MIN(arena->bytes + SMALLEST_BLOCK, (size_t)USUAL_BLOCK);
        size = GS_MAX(size, usual);
        GS_TRY(block = malloc(sizeof *block + size));
        block->size = size;
        arena->bytes += size;
        ASAN_POISON_MEMORY_REGION(block->data, size);
    }
    block->next = arena->blocks;
    arena->blocks = block;
    arena->used = 0;
    return true;
}

void *gs_arena_alloc(gs_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return NULL;
    size_t taken = (bytes + GUARD_BYTES + 15) & ~(size_t)15;
    size_t leeway = taken < LEAST_ALIGNED ? 0 : CACHE_LINE - 16;
    if (!arena->blocks || taken + leeway > arena->blocks->size - arena->used)
        GS_TRY(add_block(arena, taken + leeway));
    char *memory = arena->blocks->data + arena->used;
    memory += -(uintptr_t)memory & leeway;
    arena->used = (size_t)(memory - arena->blocks->data) + taken;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void *gs_arena_zeroed(gs_arena *arena, size_t count, size_t size) {
    void *memory = gs_arena_alloc(arena, count, size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

char *gs_arena_string(gs_arena *arena, gs_text text) {
    char *copy = gs_arena_alloc(arena, text.size + 1, 1);
    GS_TRY(copy);
    if (text.size)
        memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

char *gs_arena_printf(gs_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *string = size < 0 ? NULL : gs_arena_alloc(arena, (size_t)size + 1, 1);
    GS_TRY(string);
    va_start(args, format);
    vsnprintf(string, (size_t)size + 1, format, args);
    va_end(args);
    return string;
}

void *gs_arena_grow(gs_arena *arena, void *items, size_t count, size_t size) {
    /* The capacity is not stored: it is the count rounded up to a power of two. */
    if (count & (count - 1))
        return items;
    void *grown = gs_arena_alloc(arena, count ? 2 * count : 1, size);
    if (grown && count)
        memcpy(grown, items, count * size);
    return grown;
}

bool gs_arena_own(gs_arena *arena, void *object, void (*release)(void *)) {
    GS_TRY(object);
    gs_arena_cleanup *cleanup = GS_NEW(arena, gs_arena_cleanup);
    if (!cleanup) {
        release(object);
        return false;
    }
    *cleanup = (gs_arena_cleanup){arena->cleanups, object, release};
    arena->cleanups = cleanup;
    return true;
}

gs_arena_mark gs_arena_here(const gs_arena *arena) {
    return (gs_arena_mark){arena->blocks, arena->used};
}

static void add_spare(gs_arena *arena, gs_arena_block *block) {
    block->next = arena->spare;
    arena->spare = block;
    arena->spare_bytes += block->size;
    ASAN_POISON_MEMORY_REGION(block->data, block->size);
}

void gs_arena_rewind(gs_arena *arena, gs_arena_mark mark) {
    while (arena->blocks != mark.block) {
        gs_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        add_spare(arena, block);
    }
    arena->used = mark.used;
    if (mark.block)
        ASAN_POISON_MEMORY_REGION(mark.block->data + mark.used, mark.block->size - mark.used);
}

void gs_arena_reset(gs_arena *arena) {
    for (; arena->cleanups; arena->cleanups = arena->cleanups->next)
        arena->cleanups->release(arena->cleanups->object);
    gs_arena_rewind(arena, (gs_arena_mark){0});
}

void gs_arena_free(gs_arena *arena) {
    gs_arena_reset(arena);
    while (arena->spare) {
        gs_arena_block *block = arena->spare;
        arena->spare = block->next;
        free(block);
    }
    arena->bytes = arena->spare_bytes = 0;
}

size_t gs_arena_used(const gs_arena *arena) {
    return arena->blocks ? arena->bytes - arena->spare_bytes - arena->blocks->size + arena->used
                         : 0;
}

gs_arena gs_arena_detach(gs_arena *arena) {
    gs_arena old = *arena;
    *arena =
        (gs_arena){.spare = old.spare, .bytes = old.spare_bytes, .spare_bytes = old.spare_bytes};
    old.spare = NULL;
    old.bytes -= old.spare_bytes;
    old.spare_bytes = 0;
    return old;
}

void gs_arena_recycle(gs_arena *arena, gs_arena *old) {
    /* A large state with little garbage is only growing, and may never want a second copy's room.
     */
    bool is_kept =
        old->bytes <= ALWAYS_RECYCLED || 8 * gs_arena_used(arena) < 7 * gs_arena_used(old);
    gs_arena_reset(old);
    for (gs_arena_block *block; is_kept && (block = old->spare);) {
        old->spare = block->next;
        arena->bytes += block->size;
        add_spare(arena, block);
    }
    gs_arena_free(old);
}
