/* Watches the values at the end of a path like a.b, as a source watches those of its columns. They
 * keep their own types, so nothing is lost; but they may sort and count as nobody meant them to.
 *
 * The watch is the `state` of the path's last step, so it is no part of a plan's fingerprint. */
#ifndef GS_EXPR_PATH_WATCH_H
#define GS_EXPR_PATH_WATCH_H

#include "expr/expr.h"

typedef struct gs_path_watch gs_path_watch;

/* Each passes on NULL, and anything but a path, as it is. */
const gs_expr *gs_path_watched(const gs_expr *expr, gs_arena *arena);
/* For a path whose values are converted, which settles what they are. */
const gs_expr *gs_path_unwatched(const gs_expr *expr, gs_arena *arena);

/* While planning: rows are ranked by this expression, so the spelling of its text matters too. */
void gs_path_watch_order(const gs_expr *expr);

/* For the elements that unnest() makes of a list. */
gs_path_watch *gs_path_watch_elements(const gs_expr *list, gs_arena *arena);

/* The column is a variant with these rows of the batch, or with all if `rows` is NULL. */
bool gs_path_watch_see(gs_path_watch *state, const gs_column *column, const gs_batch *batch,
                       const uint32_t *rows, gs_context *context);

#endif
