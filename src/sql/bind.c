/* Names and paths. */
#include "expr/path_watch.h"
#include "format/json.h"
#include "sql/select_star.h"

enum { AMBIGUOUS = -2 };
static const char *const special_names = "geom|event_time|window_start|window_end";

gs_binder gs_binder_for(gs_plan *plan, const gs_relation *relation, const char *clause) {
    return (gs_binder){plan, relation, gs_plan_builder(plan, relation), .clause = clause};
}

const gs_expr *gs_bind_column(const gs_binder *binder, int column) {
    return gs_build_column(&binder->builder, column,
                           &binder->relation->node->schema.fields[column]);
}

const gs_expr *gs_bind_result_column(const gs_binder *binder, int column) {
    gs_field field;
    GS_TRY(gs_reduction_field(binder->reduction, column, binder->builder.arena, &field));
    return gs_build_column(&binder->builder, GS_RESULT_COLUMNS + column, &field);
}

static bool is_in_scope(const gs_column_info *info, const char *qualifier) {
    return qualifier ? info->qualifier && gs_name_equal(info->qualifier, qualifier)
                     : !info->is_shadowed && !info->is_merged;
}

/* Within one input, an exact spelling wins, and then the first. Across inputs a name is ambiguous,
 * unless it is the stream's geom or event_time. */
static int find_column(const gs_relation *relation, const char *qualifier, const char *name) {
    const gs_schema *schema = &relation->node->schema;
    int found = GS_NO_COLUMN;
    for (int i = GS_NO_COLUMN; (i = gs_schema_find_next(schema, name, i)) != GS_NO_COLUMN;) {
        if (!is_in_scope(&relation->info[i], qualifier))
            continue;
        if (found != GS_NO_COLUMN && relation->info[i].input != relation->info[found].input)
            return found == relation->roles[GS_ROLE_GEOM] || found == relation->roles[GS_ROLE_TIME]
                       ? found
                       : AMBIGUOUS;
        if (found == GS_NO_COLUMN || (strcmp(schema->fields[found].name, name) != 0 &&
                                      strcmp(schema->fields[i].name, name) == 0))
            found = i;
    }
    return found;
}

int gs_bind_next_output(const gs_binder *binder, const char *name, int after) {
    uint64_t hash = gs_name_hash(name);
    do
        after = gs_lookup_next(&binder->output_names, hash, after);
    while (after != GS_NOT_FOUND && !gs_name_equal(binder->outputs[after].field.name, name));
    return after;
}

static const gs_expr *find_output(const gs_binder *binder, const char *name) {
    for (int i = GS_NOT_FOUND; (i = gs_bind_next_output(binder, name, i)) != GS_NOT_FOUND;)
        if ((binder->outputs[i].has_alias || binder->prefers_outputs) &&
            !(binder->outputs[i].field.flags & GS_FIELD_HIDDEN))
            return binder->outputs[i].expr;
    return NULL;
}

static const gs_expr *step_into(const gs_binder *binder, const gs_expr *outer, const char *name) {
    const gs_expr *step = gs_build_constant(&binder->builder, gs_value_text(gs_text_of(name)));
    return gs_path_watched(GS_BUILD(&binder->builder, "->", outer, step), binder->builder.arena);
}

/* The name of a file's or a pipe's only column, which may be a title or a whole header. */
static const char *find_lone_column(const gs_schema *schema) {
    const char *name = NULL;
    for (const gs_field *field = schema->fields; field < schema->fields + schema->count; field++) {
        GS_TRY(!(field->flags & GS_FIELD_MESSAGE) && (!name || field->flags & GS_FIELD_HIDDEN));
        name = field->flags & GS_FIELD_HIDDEN ? name : field->name;
    }
    return gs_schema_find(schema, "_file") != GS_NO_COLUMN ? name : NULL;
}

static void explain_absence(const gs_binder *binder, const char *qualifier, const gs_ast *ast,
                            gs_error *error) {
    const gs_relation *relation = binder->relation;
    gs_suggestion suggestion = {.wanted = ast->name};
    for (size_t i = 0; i < relation->node->schema.count; i++)
        if (is_in_scope(&relation->info[i], qualifier) &&
            !(relation->node->schema.fields[i].flags & (GS_FIELD_MESSAGE | GS_FIELD_FEATURE)))
            gs_suggestion_offer(&suggestion, relation->node->schema.fields[i].name);
    for (size_t i = 0; !qualifier && i < binder->output_count; i++)
        gs_suggestion_offer(&suggestion, binder->outputs[i].field.name);
    gs_text name = gs_text_of(ast->name);
    const char *lone = find_lone_column(&relation->node->schema);
    if (lone)
        gs_error_append(
            error,
            "; the only one is %s, and if that is a title or several names, set skip or delimiter",
            gs_quote(gs_text_of(lone)).string);
    if (gs_text_is(name, "geom"))
        gs_error_append(error,
                        "; no position was found, so name it, as in WITH (lon = 'x', lat = 'y')");
    else if (gs_text_is(name, "event_time"))
        gs_error_append(error, "; no time was found, so name it, as in WITH (time = 'column')");
    else if (gs_choices_have("window_start|window_end", name))
        gs_error_append(error, "; it comes with a WINDOW clause");
    else if (*ast->at == '"')
        gs_error_append(error, "; text goes in single quotes");
    if (!gs_choices_have(special_names, name))
        gs_suggestion_append(&suggestion, error);
}

/* A message may have fields that its first records did not. */
static int find_open_message(const gs_relation *relation, const char *qualifier) {
    for (int i = 0; i < (int)relation->node->schema.count; i++)
        if (relation->info[i].open_source && is_in_scope(&relation->info[i], qualifier))
            return i;
    return GS_NO_COLUMN;
}

/* Beside its properties, a GeoJSON feature has members of its own. */
static const gs_expr *bind_late_member(const gs_binder *binder, int message, const char *name) {
    const gs_relation *relation = binder->relation;
    const gs_expr *member = step_into(binder, gs_bind_column(binder, message), name);
    int feature = gs_schema_find_flag(&relation->node->schema, GS_FIELD_FEATURE);
    if (feature == GS_NO_COLUMN || relation->info[feature].input != relation->info[message].input ||
        gs_geojson_defines(gs_text_of(name)))
        return member;
    const gs_expr *places[] = {member, step_into(binder, gs_bind_column(binder, feature), name)};
    return gs_build_choice(&binder->builder, GS_EXPR_COALESCE, places, GS_COUNT(places));
}

static const gs_expr *bind_unseen(const gs_binder *binder, const char *qualifier,
                                  const gs_ast *ast) {
    int message = binder->knows_all_names || gs_choices_have(special_names, gs_text_of(ast->name))
                      ? GS_NO_COLUMN
                      : find_open_message(binder->relation, qualifier);
    gs_quoted quoted = gs_quote(gs_text_of(ast->name));
    gs_error *error = binder->plan->error, warning;
    if (message == GS_NO_COLUMN) {
        gs_error_set(error, GS_ERROR_INVALID, ast->at, "there is no column %s%s%s", quoted.string,
                     qualifier ? " in " : "", qualifier ? qualifier : "");
        explain_absence(binder, qualifier, ast, error);
        return NULL;
    }
    if (!*binder->relation->info[message].open_source)
        return step_into(binder, gs_bind_column(binder, message), ast->name);
    gs_error_set(&warning, GS_ERROR_INVALID, NULL,
                 "%s: the field %s is not in the first records, and is NULL where absent",
                 binder->relation->info[message].open_source, quoted.string);
    explain_absence(binder, qualifier, ast, &warning);
    gs_log_write(binder->builder.log, GS_LOG_WARNING, "%s", warning.message);
    return bind_late_member(binder, message, ast->name);
}

static int find_fixed_result(const gs_binder *binder, const char *name) {
    const gs_reduction *reduction = binder->reduction;
    if (reduction && reduction->is_running && gs_name_equal(name, "emitted_at"))
        return GS_EMITTED_AT;
    if (reduction && reduction->sampling && gs_name_equal(name, "sampled_rows"))
        return GS_SAMPLED_ROWS;
    for (int which = 0; reduction && which < gs_steering_columns(reduction); which++)
        if (gs_name_equal(name, gs_steering_fields[which].name))
            return gs_steering_column(reduction, which);
    return reduction && reduction->sampling && gs_name_equal(name, "seen_rows") ? GS_SEEN_ROWS
                                                                                : GS_NO_COLUMN;
}

static bool refuse_ambiguous(const gs_binder *binder, const gs_ast *ast) {
    int first = gs_schema_find(&binder->relation->node->schema, ast->name);
    const char *qualifier = binder->relation->info[first].qualifier;
    return gs_invalid(binder->plan->error, ast->at, "%s is in more than one input; %s, as in %s.%s",
                      gs_quote(gs_text_of(ast->name)).string,
                      qualifier ? "say which" : "give them aliases and say which",
                      qualifier ? qualifier : "t", ast->name);
}

static bool is_key(const gs_binder *binder, const char *name) {
    for (size_t i = 0; i < binder->key_count; i++)
        if ((binder->keys[i]->kind == GS_AST_NAME || binder->keys[i]->kind == GS_AST_MEMBER) &&
            gs_name_equal(binder->keys[i]->name, name))
            return true;
    return false;
}

static const gs_expr *bind_name(const gs_binder *binder, const char *qualifier, const gs_ast *ast) {
    int column = find_column(binder->relation, qualifier, ast->name);
    bool may_be_output = !qualifier && (column == GS_NO_COLUMN ||
                                        (binder->prefers_outputs && !is_key(binder, ast->name)));
    const gs_expr *output = may_be_output ? find_output(binder, ast->name) : NULL;
    if (output) {
        GS_TRY(binder->reduction || !gs_expr_has_aggregate(output) ||
               gs_invalid(binder->plan->error, ast->at,
                          "%s is an aggregate, which cannot stand in %s", ast->name,
                          binder->clause));
        return gs_plan_repeat(binder->plan, output) ? output : NULL;
    }
    GS_TRY(column != AMBIGUOUS || refuse_ambiguous(binder, ast));
    if (column != GS_NO_COLUMN)
        return gs_bind_column(binder, column);
    if (!qualifier && gs_relation_has_input(binder->relation, ast->name))
        return gs_bind_record(binder, ast->name);
    column = qualifier ? GS_NO_COLUMN : find_fixed_result(binder, ast->name);
    return column != GS_NO_COLUMN ? gs_bind_result_column(binder, column)
                                  : bind_unseen(binder, qualifier, ast);
}

bool gs_relation_has_input(const gs_relation *relation, const char *name) {
    for (size_t i = 0; i < relation->node->schema.count; i++)
        if (is_in_scope(&relation->info[i], name))
            return true;
    return false;
}

unsigned gs_bind_lacks(const gs_binder *binder, const gs_expr *expr) {
    const gs_schema *schema = &binder->relation->node->schema;
    return expr->kind == GS_EXPR_COLUMN && (size_t)expr->column < schema->count
               ? schema->fields[expr->column].flags & GS_FIELD_LACKS
               : 0;
}

/* As in g.fence, where g is a call of geofence(), whose `fence` is an input of its own. */
static bool is_inner_input(const gs_relation *relation, const gs_ast *ast) {
    GS_TRY(ast->kind == GS_AST_MEMBER && ast->args[0]->kind == GS_AST_NAME);
    int column = find_column(relation, ast->args[0]->name, ast->name);
    GS_TRY(column >= 0);
    for (size_t i = 0; i < relation->node->schema.count; i++)
        if (relation->info[i].is_merged && is_in_scope(&relation->info[i], ast->name) &&
            relation->info[i].input == relation->info[column].input)
            return true;
    return false;
}

static bool check_member(const gs_binder *binder, const gs_expr *object, const char *member,
                         const char *at) {
    unsigned lacks = gs_bind_lacks(binder, object);
    if (!(lacks & GS_FIELD_LACKS_GEOM && gs_name_equal(member, "geom")) &&
        !(lacks & GS_FIELD_LACKS_TIME && gs_name_equal(member, "event_time")))
        return true;
    const char *name = binder->relation->node->schema.fields[object->column].name;
    return gs_invalid(binder->plan->error, at,
                      "%s has no %s here; select it in the query that calls the function, as in "
                      "%s.%s AS %s_%s",
                      name, member, name, member, name, member);
}

static const gs_expr *bind_member(gs_binder *binder, const gs_ast *ast) {
    const gs_ast *outer = ast->args[0];
    if ((outer->kind == GS_AST_NAME && gs_relation_has_input(binder->relation, outer->name)) ||
        is_inner_input(binder->relation, outer))
        return bind_name(binder, outer->name, ast);
    const gs_expr *nested = gs_bind(binder, outer);
    if (!nested && outer->kind == GS_AST_NAME && binder->plan->error->at == outer->at) {
        gs_suggestion suggestion = {.wanted = outer->name};
        for (size_t i = 0; i < binder->relation->node->schema.count; i++) {
            const char *qualifier = binder->relation->info[i].qualifier;
            gs_suggestion_offer(
                &suggestion, qualifier ? qualifier : binder->relation->node->schema.fields[i].name);
        }
        gs_error_set(binder->plan->error, GS_ERROR_INVALID, outer->at,
                     "there is no input or column %s", gs_quote(gs_text_of(outer->name)).string);
        gs_suggestion_append(&suggestion, binder->plan->error);
    }
    GS_TRY(nested && check_member(binder, nested, ast->name, ast->at));
    GS_TRY(nested->type == GS_VARIANT ||
           gs_invalid(binder->plan->error, ast->at, "this is %s, which has no fields",
                      gs_type_name(gs_expr_looks(nested))));
    return step_into(binder, nested, ast->name);
}

static bool may_be_whole(const gs_expr *expr) {
    return expr->type == GS_INT ||
           (expr->type == GS_VARIANT && (expr->seen == GS_INT || expr->seen == GS_NULL));
}

static bool is_arithmetic(const gs_ast *ast) {
    return gs_choices_have("+|-|*|//|%", gs_text_of(ast->name)) && ast->arg_count &&
           ast->args[0]->kind != GS_AST_MONTHS &&
           ast->args[ast->arg_count - 1]->kind != GS_AST_MONTHS;
}

/* A message's integers are not taken through doubles, which would cost them digits. */
static const gs_expr *bind_arithmetic(gs_binder *binder, const gs_ast *ast) {
    const gs_builder *builder = &binder->builder;
    const gs_expr **args = gs_bind_all(binder, ast->args, ast->arg_count);
    GS_TRY(args);
    const gs_expr *x = args[0], *y = args[ast->arg_count - 1];
    if (!may_be_whole(x) || !may_be_whole(y) || (x->type == GS_INT && y->type == GS_INT))
        return gs_build_call(builder, ast->name, args, ast->arg_count, NULL);
    if (ast->arg_count == 1)
        x = gs_build_constant(builder, gs_value_integral(GS_INT, 0));
    const char *name = gs_arena_printf(builder->arena, "exact %s", ast->name);
    const gs_expr *call = name ? GS_BUILD(builder, name, x, y) : NULL;
    gs_expr *seen = GS_NEW(builder->arena, gs_expr);
    GS_TRY(call && seen);
    *seen = *call;
    seen->seen = GS_INT;
    return seen;
}

/* Only a variant can be a list, and what is neither that nor text has no length. */
static const gs_expr *bind_length(gs_binder *binder, const gs_ast *ast) {
    const gs_expr *value = gs_bind(binder, ast->args[0]);
    GS_TRY(value);
    return GS_BUILD(&binder->builder, value->type == GS_VARIANT ? "len" : "length", value);
}

static const gs_expr *bind_subscript(gs_binder *binder, const gs_ast *ast) {
    const gs_expr *expr = gs_path_watched(gs_bind_call(binder, ast), binder->builder.arena);
    const gs_ast *index = ast->args[1];
    if (!expr || expr->arg_count != 2 || index->kind != GS_AST_LITERAL ||
        index->value.type != GS_TEXT)
        return expr;
    const char *member = gs_arena_string(binder->builder.arena, index->value.text);
    return member && check_member(binder, expr->args[0], member, index->at) ? expr : NULL;
}

static const gs_expr *bind_call(gs_binder *binder, const gs_ast *ast) {
    bool is_plain = !ast->over && !ast->filter && !ast->is_distinct && !ast->order.expr &&
                    !ast->ignores_nulls && !ast->last_name;
    if (ast->arg_count == 2 && strcmp(ast->name, "->") == 0)
        return bind_subscript(binder, ast);
    if (is_plain && ast->arg_count == 1 && gs_choices_have("len|length", gs_text_of(ast->name)))
        return bind_length(binder, ast);
    return is_plain && is_arithmetic(ast) ? bind_arithmetic(binder, ast)
                                          : gs_bind_call(binder, ast);
}

static const gs_expr *bind_node(gs_binder *binder, const gs_ast *ast) {
    const gs_expr **args;
    switch (ast->kind) {
    case GS_AST_LITERAL:
        return gs_build_constant(&binder->builder, ast->value);
    case GS_AST_PARAMETER:
        return gs_build_parameter(&binder->builder, ast->name);
    case GS_AST_NAME:
        return bind_name(binder, NULL, ast);
    case GS_AST_MEMBER:
        return bind_member(binder, ast);
    case GS_AST_CAST:
        return gs_build_cast(
            &binder->builder,
            gs_path_unwatched(gs_bind(binder, ast->args[0]), binder->builder.arena), ast->type);
    case GS_AST_CALL:
        return bind_call(binder, ast);
    case GS_AST_CHOICE:
        GS_TRY(args = gs_bind_all(binder, ast->args, ast->arg_count));
        return gs_build_choice(&binder->builder, ast->choice, args, ast->arg_count);
    default:
        gs_error_set(binder->plan->error, GS_ERROR_INVALID, ast->at, "%s",
                     ast->kind == GS_AST_STAR
                         ? "* cannot be part of an expression"
                         : "months and years can only be added to a time, or taken from one");
        return NULL;
    }
}

const gs_expr *gs_bind(gs_binder *binder, const gs_ast *ast) {
    const gs_expr *expr = bind_node(binder, ast);
    if (!expr)
        gs_plan_blame(binder->plan, ast->at);
    return expr;
}

const gs_expr *gs_bind_condition(gs_binder *binder, const gs_ast *ast) {
    const gs_expr *expr = gs_build_condition(&binder->builder, gs_bind(binder, ast));
    if (!expr)
        gs_plan_blame(binder->plan, ast->at);
    return expr;
}
