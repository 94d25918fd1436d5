/* Numbers the items of a list as they are added, and finds those with a hash in constant time. The
 * caller tells them apart. Zeroed, it is empty; a copy goes on knowing what it knew. */
#ifndef GS_SQL_LOOKUP_H
#define GS_SQL_LOOKUP_H

#include "expr/expr.h"

enum { GS_NOT_FOUND = -1 };

typedef struct {
    uint64_t *hashes;
    size_t count, mask;
    int *slots; /* a number plus 1, or 0 */
} gs_lookup;

bool gs_lookup_add(gs_lookup *lookup, gs_arena *arena, uint64_t hash);
/* The first number with this hash after that one, which may be GS_NOT_FOUND. */
int gs_lookup_next(const gs_lookup *lookup, uint64_t hash, int after);

/* Expressions in the order of their adding. Zeroed, it is empty. */
typedef struct {
    const gs_expr **items;
    size_t count, largest;
    gs_lookup lookup;
} gs_expr_list;

bool gs_expr_list_add(gs_expr_list *list, gs_arena *arena, const gs_expr *expr);
/* The place of the first that equals it, or GS_NOT_FOUND. */
int gs_expr_list_find(const gs_expr_list *list, const gs_expr *expr);

#endif
