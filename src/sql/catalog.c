/* A session's objects, and the scripts that they were written in. Both are freed once nothing needs
 * them, so statements can come for ever. */
#include "sql/branch.h"

#include <stdlib.h>

gs_object *gs_session_find(const gs_session *session, const char *name) {
    uint64_t hash = gs_name_hash(name);
    for (size_t i = 0; i < session->object_count; i++) {
        gs_object *object = session->objects[i];
        if (object->name_hash == hash && !object->is_dropped && gs_name_equal(object->name, name))
            return object;
    }
    return NULL;
}

gs_object *gs_session_add_object(gs_session *session, const gs_statement *statement) {
    gs_object **objects =
        realloc(session->objects, (session->object_count + 1) * sizeof(gs_object *));
    GS_TRY(objects);
    session->objects = objects;
    gs_object *object = malloc(sizeof *object);
    GS_TRY(object);
    *object = (gs_object){statement->kind,     statement->name,    statement->select,
                          .at = statement->at, .is_dropped = true, .script = session->scripts};
    object->name_hash = gs_name_hash(object->name);
    return objects[session->object_count++] = object;
}

bool gs_object_keep_names(gs_object *object) {
    gs_table *table = object->table;
    table->name = object->name;
    for (size_t i = 0; i < table->schema.count; i++) {
        gs_field *field = &table->schema.fields[i];
        GS_TRY(field->name = gs_arena_string(&object->names, gs_text_of(field->name)));
    }
    return true;
}

gs_kept_script *gs_session_keep_script(gs_session *session, const char *name, const char *sql) {
    gs_kept_script *script = calloc(1, sizeof *script);
    GS_TRY(script);
    *script = (gs_kept_script){"", "", .next = session->scripts};
    session->scripts = script;
    const char *kept_name = gs_arena_string(&script->arena, gs_text_of(name));
    const char *kept_sql = gs_arena_string(&script->arena, gs_text_of(sql));
    GS_TRY(kept_name && kept_sql);
    script->name = kept_name;
    script->sql = kept_sql;
    return script;
}

gs_kept_script *gs_session_script_at(const gs_session *session, const char *at) {
    gs_kept_script *script = session->scripts;
    while (script && (uintptr_t)at - (uintptr_t)script->sql > strlen(script->sql))
        script = script->next;
    return script;
}

void gs_session_free_tables(gs_session *session) {
    for (size_t i = 0; i < session->object_count; i++) {
        gs_object *object = session->objects[i];
        if (object->is_dropped && !atomic_load(&object->pins) &&
            !(object->table && gs_session_uses(session, object->table))) {
            gs_arena_free(&object->table_arena);
            object->table = NULL;
        }
    }
}

static bool has_object(const gs_session *session, const gs_kept_script *script) {
    for (size_t i = 0; i < session->object_count; i++)
        if (session->objects[i]->script == script)
            return true;
    return false;
}

void gs_session_forget(gs_session *session) {
    gs_session_free_tables(session);
    size_t kept = 0;
    for (size_t i = 0; i < session->object_count; i++) {
        gs_object *object = session->objects[i];
        if (!object->is_dropped || object->table || atomic_load(&object->pins) ||
            gs_session_uses(session, object)) {
            session->objects[kept++] = object;
        } else {
            gs_arena_free(&object->names);
            free(object);
        }
    }
    session->object_count = kept;
    for (gs_kept_script **link = &session->scripts, *script; (script = *link);) {
        if (has_object(session, script) || gs_session_uses(session, script)) {
            link = &script->next;
        } else {
            *link = script->next;
            gs_arena_free(&script->arena);
            free(script);
        }
    }
}

void gs_session_drop_sinks(gs_session *session) {
    for (size_t i = 0; i < session->object_count; i++)
        session->objects[i]->is_dropped |= session->objects[i]->kind == GS_SINK;
    gs_session_free_tables(session);
}
