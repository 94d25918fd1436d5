/* `*`, `input.*`, `object.*` and `unnest(object)`. */
#include "sql/select_star.h"

#include "format/infer.h"
#include "record/observation.h"

/* Undoes the turning round of `FROM table JOIN stream`. */
static size_t column_as_written(const gs_query *query, size_t place) {
    size_t of_stream = query->turned.stream_columns, of_table = query->turned.table_columns;
    if (place < of_table)
        return of_stream + place;
    return place < of_stream + of_table ? place - of_table : place;
}

static bool is_of(const gs_column_info *info, const char *qualifier) {
    return qualifier ? info->qualifier && gs_name_equal(info->qualifier, qualifier)
                     : !info->is_merged;
}

static bool add_columns(gs_query *query, const char *qualifier, const char *at) {
    const gs_relation *relation = query->relation;
    const gs_schema *schema = &relation->node->schema;
    for (size_t place = 0; place < schema->count; place++) {
        size_t i = column_as_written(query, place);
        gs_field field = schema->fields[i];
        if (!is_of(&relation->info[i], qualifier))
            continue;
        /* A message goes along with its members, so that those without a column come out too. */
        bool keeps_message = relation->info[i].input == 0 && !query->is_grouped;
        field.flags &= GS_FIELD_HIDDEN | GS_FIELD_OBJECT | GS_FIELD_LACKS | GS_FIELD_NUMERAL_TEXT |
                       (keeps_message ? GS_FIELD_OF_MESSAGE : 0);
        if (!(field.flags & GS_FIELD_HIDDEN) ||
            field.flags & (GS_FIELD_MESSAGE | GS_FIELD_IN_MESSAGE | GS_FIELD_FEATURE))
            GS_TRY(gs_query_add_output(
                query,
                (gs_output_column){field, gs_bind_column(&query->binder, (int)i), .at = at}));
    }
    return query->select->from ||
           gs_invalid(query->binder.plan->error, at, "* needs a FROM clause");
}

gs_output_column *gs_query_find_output(const gs_query *query, size_t first, unsigned flag) {
    for (size_t i = first; i < query->binder.output_count; i++)
        if (query->binder.outputs[i].field.flags & flag)
            return &query->binder.outputs[i];
    return NULL;
}

static const gs_expr *text_constant(const gs_builder *builder, const char *text) {
    return gs_build_constant(builder, gs_value_text(gs_text_of(text)));
}

const gs_expr *gs_build_edit(const gs_builder *builder, const gs_expr *object,
                             const char *const *path, size_t count, const gs_expr *value) {
    const gs_expr **names = GS_ARRAY(builder->arena, const gs_expr *, count);
    GS_TRY(names);
    for (size_t i = 0; i < count; i++)
        names[i] = text_constant(builder, path[i]);
    const gs_expr *list = gs_build_call(builder, "list_value", names, count, NULL);
    return value ? GS_BUILD(builder, "object with", object, list, value)
                 : GS_BUILD(builder, "object without", object, list);
}

const gs_expr *gs_bind_record(const gs_binder *binder, const char *qualifier) {
    const gs_relation *relation = binder->relation;
    const gs_schema *schema = &relation->node->schema;
    const gs_builder *builder = &binder->builder;
    const gs_expr *message = NULL, **members = NULL;
    size_t count = 0;
    for (size_t i = 0; i < schema->count; i++)
        if (is_of(&relation->info[i], qualifier) && schema->fields[i].flags & GS_FIELD_MESSAGE)
            GS_TRY(message = gs_bind_column(binder, (int)i));
    for (size_t i = 0; i < schema->count; i++) {
        const gs_field *field = &schema->fields[i];
        if (!is_of(&relation->info[i], qualifier) ||
            field->flags & (GS_FIELD_HIDDEN | (message ? GS_FIELD_IN_MESSAGE : 0)))
            continue;
        const gs_expr *value = gs_bind_column(binder, (int)i);
        GS_TRY(value);
        if (message)
            GS_TRY(message = gs_build_edit(builder, message, &field->name, 1, value));
        else
            GS_TRY(GS_APPEND(builder->arena, members, count, text_constant(builder, field->name)) &&
                   GS_APPEND(builder->arena, members, count, value));
    }
    return message ? message : gs_build_call(builder, "json_object", members, count, NULL);
}

bool gs_bind_is_object(const gs_binder *binder, const gs_expr *expr) {
    const gs_schema *schema = &binder->relation->node->schema;
    if (expr->kind == GS_EXPR_COLUMN)
        return (size_t)expr->column < schema->count &&
               schema->fields[expr->column].flags &
                   (GS_FIELD_OBJECT | GS_FIELD_MESSAGE | GS_FIELD_FEATURE);
    if (expr->kind == GS_EXPR_CONSTANT)
        return gs_value_is_object(expr->constant);
    return gs_expr_calls(expr, "json_object") || gs_expr_calls(expr, "observation") ||
           gs_expr_calls(expr, "object with");
}

static bool is_call(const gs_ast *ast, const char *name) {
    return ast->kind == GS_AST_CALL && gs_text_is(gs_text_of(ast->name), name);
}

static const gs_expr *as_written(const gs_expr *argument) {
    return argument->kind == GS_EXPR_CAST && argument->type == GS_VARIANT ? argument->args[0]
                                                                          : argument;
}

static bool is_object_literal(const gs_ast *ast) {
    GS_TRY(is_call(ast, "json_object") && ast->arg_count % 2 == 0);
    for (size_t i = 0; i < ast->arg_count; i += 2)
        GS_TRY(ast->args[i]->kind == GS_AST_LITERAL && ast->args[i]->value.type == GS_TEXT);
    return true;
}

/* Its members are known, and so keep their types. */
static bool spread_literal(gs_query *query, const gs_ast *object) {
    for (size_t i = 0; i < object->arg_count; i += 2) {
        const char *name =
            gs_arena_string(query->binder.builder.arena, object->args[i]->value.text);
        GS_TRY(gs_query_add_output(query,
                                   (gs_output_column){{.name = name},
                                                      gs_bind(&query->binder, object->args[i + 1]),
                                                      object->at,
                                                      .has_alias = true}));
    }
    return true;
}

/* `names` are separated by bars. */
static bool add_members(gs_query *query, const gs_expr *object, const char *names, unsigned flags,
                        const char *at) {
    const gs_builder *builder = &query->binder.builder;
    for (size_t size; *names; names += size + (names[size] == '|')) {
        size = strcspn(names, "|");
        const char *name = gs_arena_string(builder->arena, (gs_text){names, size});
        GS_TRY(name &&
               gs_query_add_output(query, (gs_output_column){{name, .flags = flags},
                                                             GS_BUILD(builder, "->", object,
                                                                      text_constant(builder, name)),
                                                             at,
                                                             .has_alias = true}));
    }
    return true;
}

/* An observation's place and time are its own, whatever the record's were. */
static bool add_observed(gs_query *query, const gs_expr *observation, const char *at) {
    GS_TRY(add_members(query, observation, GS_OBSERVATION_MEMBERS, GS_FIELD_IN_MESSAGE, at));
    if (observation->kind != GS_EXPR_CALL)
        return true;
    unsigned flags = GS_FIELD_HIDDEN | GS_FIELD_OBSERVED;
    const gs_expr *time = as_written(observation->args[1]);
    if (time->type != GS_TIMESTAMP)
        time = GS_BUILD(&query->binder.builder, "observation start", time);
    return gs_query_add_output(
               query,
               (gs_output_column){{"geom", .flags = flags}, observation->args[0], .at = at}) &&
           gs_query_add_output(query,
                               (gs_output_column){{"event_time", .flags = flags}, time, .at = at});
}

/* Any other object becomes the message, since only its rows can tell what members it has. */
static bool spread(gs_query *query, const gs_ast *ast, const gs_expr *object) {
    const gs_builder *builder = &query->binder.builder;
    GS_TRY(object);
    GS_TRY(object->type == GS_VARIANT ||
           gs_invalid(builder->error, ast->at, "this is %s, which has no fields",
                      gs_type_name(gs_expr_looks(object))));
    if (is_call(ast, "unnest") && is_call(ast->args[0], "observation_rows"))
        return add_members(query, object, GS_OBSERVATION_ROW_MEMBERS, 0, ast->at);
    GS_TRY(!is_call(ast, "observation") || add_observed(query, object, ast->at));
    gs_field field = {"_message", .flags = GS_FIELD_HIDDEN | GS_FIELD_MESSAGE | GS_FIELD_SPREAD};
    const gs_expr *none = gs_build_call(builder, "json_object", NULL, 0, NULL);
    return gs_query_add_output(
        query,
        (gs_output_column){field, GS_BUILD(builder, "object merge", none, object), .at = ast->at});
}

static bool add_object(gs_query *query, const gs_ast *object) {
    if (object->kind == GS_AST_NAME && gs_relation_has_input(query->relation, object->name))
        return add_columns(query, object->name, object->at);
    if (is_object_literal(object))
        return spread_literal(query, object);
    const gs_expr *bound = gs_bind(&query->binder, object);
    gs_error *error = query->binder.plan->error;
    if (!bound && object->kind == GS_AST_NAME)
        return gs_invalid(error, object->at, "there is no input called %s, nor such a column",
                          object->name);
    return spread(query, object, bound);
}

/* Whether unnest() of it gives columns, as in DuckDB, rather than rows. */
static bool is_plainly_object(const gs_query *query, const gs_ast *ast) {
    if (ast->kind != GS_AST_NAME)
        return is_call(ast, "json_object") || is_call(ast, "observation");
    int column = gs_schema_find(&query->relation->node->schema, ast->name);
    return column == GS_NO_COLUMN
               ? gs_relation_has_input(query->relation, ast->name)
               : gs_bind_is_object(&query->binder, &(gs_expr){GS_EXPR_COLUMN, .column = column});
}

bool gs_query_add_star(gs_query *query, const gs_select_item *item, bool *is_added) {
    const gs_ast *ast = item->expr;
    size_t first = query->binder.output_count;
    *is_added = ast->kind == GS_AST_STAR ||
                (is_call(ast, "unnest") && ast->arg_count == 1 && !item->alias && !ast->over &&
                 is_plainly_object(query, ast->args[0]));
    if (!*is_added)
        return true;
    return (ast->arg_count ? add_object(query, ast->args[0]) : add_columns(query, NULL, ast->at)) &&
           gs_query_edit_star(query, ast, first);
}
