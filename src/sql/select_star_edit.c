/* EXCLUDE and REPLACE. Each changes the star's column, and also the message that goes along with
 * it, so that the rest of the message still comes out whole and in its order. */
#include "sql/select_star.h"

enum { DEEPEST_PATH = 32 };

typedef struct {
    const char *qualifier;
    const char *names[DEEPEST_PATH];
    size_t count;
    const char *at;
    const gs_expr *value; /* NULL to exclude */
} change;

/* The outputs of one star. They keep their places until all changes are made, and one that is
 * excluded has no expression meanwhile. */
typedef struct {
    gs_query *query;
    int first, message, feature; /* the last two may be GS_NOT_FOUND */
} star;

static gs_output_column *output_at(const star *all, int place) {
    return place == GS_NOT_FOUND ? NULL : &all->query->binder.outputs[place];
}

/* A first name with more after it may be an input's. */
static bool read_path(const gs_query *query, const gs_ast *ast, bool has_more, change *to) {
    if (ast->kind == GS_AST_MEMBER) {
        GS_TRY(read_path(query, ast->args[0], true, to));
    } else if (has_more && gs_relation_has_input(query->relation, ast->name)) {
        to->qualifier = ast->name;
        return true;
    }
    GS_TRY(to->count < DEEPEST_PATH || gs_invalid(query->binder.plan->error, ast->at,
                                                  "a path has at most %d names", DEEPEST_PATH));
    to->names[to->count++] = ast->name;
    to->at = ast->at;
    return true;
}

static bool is_meant(const gs_query *query, const gs_output_column *output, const change *to) {
    GS_TRY(output->expr &&
           (output->field.flags & (GS_FIELD_HIDDEN | GS_FIELD_IN_MESSAGE)) != GS_FIELD_HIDDEN);
    const gs_expr *expr = output->expr;
    if (!to->qualifier || expr->kind != GS_EXPR_COLUMN ||
        (size_t)expr->column >= query->relation->node->schema.count)
        return true;
    const char *own = query->relation->info[expr->column].qualifier;
    return own && gs_name_equal(own, to->qualifier);
}

/* An exact spelling wins, and then the first. */
static gs_output_column *find_named(const star *all, const change *to) {
    const gs_binder *binder = &all->query->binder;
    gs_output_column *found = NULL, *outputs = binder->outputs;
    for (int i = all->first - 1;
         (i = gs_bind_next_output(binder, to->names[0], i)) != GS_NOT_FOUND;)
        if (is_meant(all->query, &outputs[i], to) &&
            (!found || (strcmp(found->field.name, to->names[0]) != 0 &&
                        strcmp(outputs[i].field.name, to->names[0]) == 0)))
            found = &outputs[i];
    return found;
}

static void set_expr(gs_output_column *output, const gs_expr *expr) {
    gs_field field = gs_expr_field(expr, output->field.name);
    field.flags = output->field.flags & ~(unsigned)(GS_FIELD_OBJECT | GS_FIELD_LACKS);
    output->field = field;
    output->expr = expr;
}

static bool edit(gs_query *query, gs_output_column *object, const change *to, size_t skipped,
                 const gs_expr *value) {
    if (!object)
        return true;
    const gs_expr *edited = gs_build_edit(&query->binder.builder, object->expr, to->names + skipped,
                                          to->count - skipped, value);
    GS_TRY(edited);
    set_expr(object, edited);
    return true;
}

static bool is_stream_column(const gs_query *query, const gs_output_column *output) {
    const gs_expr *expr = output->expr;
    return expr->kind != GS_EXPR_COLUMN ||
           (size_t)expr->column >= query->relation->node->schema.count ||
           query->relation->info[expr->column].input == 0;
}

static bool change_message(const star *all, gs_output_column *column, const change *to) {
    gs_query *query = all->query;
    unsigned flags = column->field.flags;
    gs_output_column *message = output_at(all, all->message);
    if (flags & GS_FIELD_IN_FEATURE && column->field.type == GS_GEOMETRY) {
        column->field.flags &= ~(unsigned)GS_FIELD_IN_FEATURE;
        return true;
    }
    if (flags & GS_FIELD_IN_FEATURE)
        GS_TRY(edit(query, output_at(all, all->feature), to, 0, to->value));
    if (flags & GS_FIELD_IN_MESSAGE)
        return edit(query, message, to, 0, to->value);
    /* A writer puts any other column in the place of the member with its name. */
    return to->value || to->count > 1 || !is_stream_column(query, column) ||
           edit(query, message, to, 0, NULL);
}

static bool change_column(const star *all, gs_output_column *column, change to) {
    gs_query *query = all->query;
    to.names[0] = column->field.name;
    GS_TRY(to.count == 1 || column->field.type == GS_VARIANT ||
           gs_invalid(query->binder.plan->error, to.at, "%s is %s, which has no fields",
                      to.names[0], gs_type_name(gs_field_looks(&column->field))));
    GS_TRY(change_message(all, column, &to));
    if (to.count > 1)
        return edit(query, column, &to, 1, to.value);
    if (to.value)
        set_expr(column, to.value);
    else
        column->expr = NULL;
    return true;
}

/* geom and event_time, where they are no members. An observation takes a new one back to where
 * the old one came from; any other record gains a column. */
static bool change_role(const star *all, gs_role role, change to) {
    gs_query *query = all->query;
    const gs_field *old = &query->relation->node->schema.fields[query->relation->roles[role]];
    gs_output_column output = {{.name = old->name}, to.value, .at = to.at};
    if (!to.value)
        return true;
    if (old->flags & GS_FIELD_OBSERVED && all->message != GS_NOT_FOUND) {
        change inside = {NULL, {"phenomenonTime"}, 1, to.at, to.value};
        if (role == GS_ROLE_GEOM)
            inside = (change){NULL, {"featureOfInterest", "geometry"}, 2, to.at, to.value};
        gs_output_column *column = find_named(all, &inside);
        GS_TRY(!column || change_column(all, column, inside));
        output.field.flags = column ? GS_FIELD_HIDDEN | GS_FIELD_OBSERVED : 0;
    }
    return gs_query_add_output(query, output);
}

static bool refuse_unknown(const star *all, const change *to) {
    const gs_query *query = all->query;
    gs_suggestion suggestion = {.wanted = to->names[0]};
    for (size_t i = (size_t)all->first; i < query->binder.output_count; i++)
        if (query->binder.outputs[i].expr &&
            !(query->binder.outputs[i].field.flags & GS_FIELD_HIDDEN))
            gs_suggestion_offer(&suggestion, query->binder.outputs[i].field.name);
    gs_error *error = query->binder.plan->error;
    gs_error_set(error, GS_ERROR_INVALID, to->at, "* has no column %s to %s",
                 gs_quote(gs_text_of(to->names[0])).string, to->value ? "replace" : "exclude");
    gs_suggestion_append(&suggestion, error);
    return false;
}

static bool apply(const star *all, const change *to) {
    gs_query *query = all->query;
    gs_output_column *column = find_named(all, to);
    if (column) {
        GS_TRY(change_column(all, column, *to));
        /* As in DuckDB, a name that several inputs have is excluded from all. */
        while (!to->value && to->count == 1 && (column = find_named(all, to)) &&
               !is_stream_column(query, column))
            GS_TRY(change_column(all, column, *to));
        return true;
    }
    const gs_relation *relation = query->relation;
    for (gs_role role = GS_ROLE_GEOM; to->count == 1 && role <= GS_ROLE_TIME; role++)
        if (relation->roles[role] != GS_NO_COLUMN &&
            gs_name_equal(to->names[0], role == GS_ROLE_GEOM ? "geom" : "event_time"))
            return change_role(all, role, *to);
    gs_output_column *message = output_at(all, all->message);
    const char *source = message ? gs_query_open_source(query, message) : NULL;
    GS_TRY(source || refuse_unknown(all, to));
    if (*source)
        gs_log_write(query->binder.builder.log, GS_LOG_WARNING,
                     "%s: the field %s is not in the first records", source,
                     gs_quote(gs_text_of(to->names[0])).string);
    return edit(query, message, to, 0, to->value);
}

static int place_of(const gs_query *query, size_t first, unsigned flag) {
    const gs_output_column *output = gs_query_find_output(query, first, flag);
    return output ? (int)(output - query->binder.outputs) : GS_NOT_FOUND;
}

bool gs_query_edit_star(gs_query *query, const gs_ast *ast, size_t first) {
    const star all = {query, (int)first, place_of(query, first, GS_FIELD_MESSAGE),
                      place_of(query, first, GS_FIELD_FEATURE)};
    /* The values come first, so that none sees another's result. */
    const gs_expr **values =
        GS_ARRAY(query->binder.builder.arena, const gs_expr *, ast->replaced_count);
    GS_TRY(values);
    for (size_t i = 0; i < ast->replaced_count; i++)
        GS_TRY(values[i] = gs_bind(&query->binder, ast->replaced[i].expr->args[0]));
    for (size_t i = 0; i < ast->excluded_count; i++) {
        change to = {0};
        GS_TRY(read_path(query, ast->excluded[i], false, &to) && apply(&all, &to));
    }
    for (size_t i = 0; i < ast->replaced_count; i++) {
        change to = {.value = values[i]};
        GS_TRY(read_path(query, ast->replaced[i].expr->args[1], false, &to) &&
               gs_plan_repeat(query->binder.plan, to.value) && apply(&all, &to));
    }
    return !ast->excluded_count || gs_query_drop_outputs(query);
}
