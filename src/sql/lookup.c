/* Linear probing, filled in order, so that equal hashes are met in order. */
#include "sql/lookup.h"

#include "base/hash.h"

enum { FEWEST_SLOTS = 8 };

static void place(gs_lookup *lookup, size_t number) {
    size_t slot = gs_hash_mix(lookup->hashes[number]);
    while (lookup->slots[slot & lookup->mask])
        slot++;
    lookup->slots[slot & lookup->mask] = (int)number + 1;
}

static bool grow(gs_lookup *lookup, gs_arena *arena) {
    size_t size = GS_MAX(2 * (lookup->mask + 1), (size_t)FEWEST_SLOTS);
    int *slots = GS_ZEROED(arena, int, size);
    GS_TRY(slots);
    lookup->slots = slots;
    lookup->mask = size - 1;
    for (size_t number = 0; number < lookup->count; number++)
        place(lookup, number);
    return true;
}

bool gs_lookup_add(gs_lookup *lookup, gs_arena *arena, uint64_t hash) {
    GS_TRY((2 * lookup->count < lookup->mask || grow(lookup, arena)) &&
           GS_APPEND(arena, lookup->hashes, lookup->count, hash));
    place(lookup, lookup->count - 1);
    return true;
}

int gs_lookup_next(const gs_lookup *lookup, uint64_t hash, int after) {
    for (size_t slot = gs_hash_mix(hash); lookup->count && lookup->slots[slot & lookup->mask];
         slot++) {
        int number = lookup->slots[slot & lookup->mask] - 1;
        if (number > after && (size_t)number < lookup->count && lookup->hashes[number] == hash)
            return number;
    }
    return GS_NOT_FOUND;
}

bool gs_expr_list_add(gs_expr_list *list, gs_arena *arena, const gs_expr *expr) {
    list->largest = GS_MAX(list->largest, expr->size);
    return GS_APPEND(arena, list->items, list->count, expr) &&
           gs_lookup_add(&list->lookup, arena, gs_expr_hash(expr));
}

/* Each part of a large expression may be sought in turn, and most are not worth hashing. */
int gs_expr_list_find(const gs_expr_list *list, const gs_expr *expr) {
    if (expr->size > list->largest)
        return GS_NOT_FOUND;
    uint64_t hash = gs_expr_hash(expr);
    int found = GS_NOT_FOUND;
    do
        found = gs_lookup_next(&list->lookup, hash, found);
    while (found != GS_NOT_FOUND && !gs_expr_equal(list->items[found], expr));
    return found;
}
