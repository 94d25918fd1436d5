/* Shared by the files that bind what stands for many columns: `*`, `x.*` and a whole record. */
#ifndef GS_SQL_SELECT_STAR_H
#define GS_SQL_SELECT_STAR_H

#include "format/format.h"
#include "sql/select.h"

/* The flags that say how a column stands to its message, which go wherever the message goes. */
enum {
    GS_FIELD_OF_MESSAGE = GS_FIELD_MESSAGE | GS_FIELD_IN_MESSAGE | GS_FIELD_FEATURE |
                          GS_FIELD_IN_FEATURE | GS_FIELD_OBSERVED | GS_FIELD_SPREAD |
                          GS_FIELD_HAS_EXTRAS
};

/* select_star.c */
/* Adds the columns of a star, or of `unnest(object)`; `is_added` is false for any other item. */
bool gs_query_add_star(gs_query *query, const gs_select_item *item, bool *is_added);
/* An input's row as one object: what `SELECT input.*` would write as JSON. */
const gs_expr *gs_bind_record(const gs_binder *binder, const char *qualifier);
bool gs_bind_is_object(const gs_binder *binder, const gs_expr *expr);
/* The hidden output with this flag among those from `first` on, or NULL. */
gs_output_column *gs_query_find_output(const gs_query *query, size_t first, unsigned flag);
/* The object with the member at the path set to `value`, or removed if that is NULL. */
const gs_expr *gs_build_edit(const gs_builder *builder, const gs_expr *object,
                             const char *const *path, size_t count, const gs_expr *value);

/* select_star_edit.c: applies EXCLUDE and REPLACE to the outputs from `first` on. */
bool gs_query_edit_star(gs_query *query, const gs_ast *ast, size_t first);

/* select_output.c: for a message that may have fields without a column, the source to name in
 * warnings, or "" if it is computed. Otherwise NULL. */
const char *gs_query_open_source(const gs_query *query, const gs_output_column *message);

/* bind.c */
/* The GS_FIELD_LACKS flags of an expression that is a column. */
unsigned gs_bind_lacks(const gs_binder *binder, const gs_expr *expr);
bool gs_relation_has_input(const gs_relation *relation, const char *qualifier);

#endif
