/* Rows are fetched a page at a time, and wait as lines until they are read.
 *
 * A finite query goes on after a restart or a lost connection by being run again. The lines that
 * were handed on are passed over, and their hash shows whether they are still the same.
 *
 * A followed one asks for each page anew, from the highest value so far on. Rows that have just
 * that value come again, and are known by their hashes. */
#include "store/database_reader.h"

#include "base/hash.h"
#include "base/number.h"
#include "base/timestamp.h"
#include "store/tally.h"

#include <poll.h>
#include <stdlib.h>

enum { FIRST_PAGE_ROWS = 64, MOST_PAGE_ROWS = 16384, PAGE_BYTES = 1 << 20, POLL_MS = 200 };

typedef struct {
    uint64_t offset, hash;
} progress;

struct gs_db_reader {
    gs_input base;
    gs_database *db;
    gs_db_liner liner;
    gs_buffer sql;
    int followed; /* or GS_NO_COLUMN */

    gs_buffer page; /* for each row its line, and then any followed value */
    size_t page_rows, wanted_rows;
    gs_cursor unread;
    gs_text line, rest, value; /* the row that is being handed on, and what is left of its line */
    gs_error *error;
    bool has_started, has_ended;
    int64_t next_poll_us;

    progress handed, passed; /* the latter since the query was started */
    gs_buffer highest, ties; /* the followed value, and the hashes of the lines that have it */
    gs_mark_tally repeats;
};

static bool take_row(void *user, const gs_value *values) {
    gs_db_reader *reader = user;
    gs_buffer *page = &reader->page;
    gs_save_word(page, 0);
    size_t start = page->size;
    GS_TRY(gs_db_liner_write(&reader->liner, values, page, reader->error));
    uint64_t size = page->size - start;
    memcpy(page->data + start - sizeof size, &size, sizeof size);
    if (reader->followed != GS_NO_COLUMN)
        gs_value_save(page, values[reader->followed]);
    reader->page_rows++;
    return !page->failed;
}

static gs_db_status fetch_next(gs_db_reader *reader, gs_error *error) {
    gs_database *db = reader->db;
    if (!reader->has_started) {
        reader->passed = (progress){0};
        GS_DB_TRY(db->kind->start(db, gs_buffer_string(&reader->sql), error));
    }
    reader->has_started = true;
    GS_DB_TRY(db->kind->fetch(db, reader->wanted_rows, &(gs_db_visitor){take_row, reader}, error));
    reader->has_ended = reader->page_rows < reader->wanted_rows;
    return GS_DB_OK;
}

static gs_db_status fetch_newer(gs_db_reader *reader, gs_error *error) {
    gs_database *db = reader->db;
    gs_text name = gs_text_of(reader->liner.columns.items[reader->followed].name);
    bool is_first = !reader->highest.size;
    gs_value highest = gs_value_load(&(gs_cursor){.rest = gs_buffer_text(&reader->highest)});
    /* Twice the ties, so that a long run of them is not read over and over. */
    size_t limit = reader->wanted_rows + 2 * reader->ties.size / sizeof(uint64_t);
    gs_buffer sql = {0};
    gs_buffer_printf(&sql, "%s WHERE ", gs_buffer_string(&reader->sql));
    gs_db_write_name(&sql, name);
    gs_buffer_add_string(&sql, is_first ? " IS NOT NULL ORDER BY " : " >= $1 ORDER BY ");
    gs_db_write_name(&sql, name);
    gs_buffer_printf(&sql, " LIMIT %zu", limit);
    gs_mark_tally_free(&reader->repeats);
    const char *text = gs_buffer_string(&sql);
    gs_db_status status =
        !sql.failed && gs_mark_tally_add_all(&reader->repeats, gs_buffer_text(&reader->ties))
            ? db->kind->execute(db, text, &highest, !is_first, &(gs_db_visitor){take_row, reader},
                                error)
            : GS_DB_FAILED;
    gs_buffer_free(&sql);
    reader->next_poll_us = reader->page_rows < limit ? gs_clock_steady_us() + POLL_MS * 1000L : 0;
    return status;
}

static bool fetch_page(gs_db_reader *reader, gs_error *error) {
    gs_db_status status;
    reader->error = error;
    do {
        reader->page.size = reader->page_rows = 0;
        status = (reader->followed == GS_NO_COLUMN ? fetch_next : fetch_newer)(reader, error);
        reader->has_started &= status == GS_DB_OK;
    } while (gs_db_recovers(reader->db, status, error));
    if (reader->page_rows) {
        size_t fitting = PAGE_BYTES / (reader->page.size / reader->page_rows) + 1;
        reader->wanted_rows = GS_MIN(GS_MIN(fitting, 4 * reader->wanted_rows), MOST_PAGE_ROWS);
    }
    reader->unread = (gs_cursor){.rest = gs_buffer_text(&reader->page)};
    return gs_db_settle(reader->db, status, error);
}

static void pass(progress *so_far, gs_text line) {
    *so_far =
        (progress){so_far->offset + line.size, gs_hash_pair(so_far->hash, gs_hash_text(line))};
}

static bool refuse_change(const gs_db_reader *reader, gs_error *error) {
    return gs_fail(
        error,
        "%s: the rows that were read before are no longer the same, or not in the same "
        "order, so it cannot go on from there; use follow, or a query with ORDER BY over "
        "rows that stay as they are",
        reader->db->address->shown);
}

/* Takes the next row of the page in hand, unless it was handed on before. */
static bool take_line(gs_db_reader *reader, gs_error *error) {
    gs_text line = reader->line = gs_load_text(&reader->unread);
    if (reader->followed != GS_NO_COLUMN) {
        const char *value = reader->unread.rest.data;
        gs_value_load(&reader->unread);
        reader->value = gs_text_between(value, reader->unread.rest.data);
        if (!gs_mark_tally_take(&reader->repeats, gs_hash_text(line)))
            reader->rest = line;
    } else if (reader->passed.offset < reader->handed.offset) {
        pass(&reader->passed, line);
        return reader->passed.offset < reader->handed.offset ||
               reader->passed.hash == reader->handed.hash || refuse_change(reader, error);
    } else {
        reader->rest = line;
    }
    return true;
}

/* A collation may heed neither case nor spaces at the end, and '1 day' is '24:00:00'. */
static bool may_sort_alike(gs_text a, gs_text b) {
    int64_t a_us, b_us;
    return gs_name_matches(a, b) ||
           (gs_duration_parse(a, &a_us) && gs_duration_parse(b, &b_us) && a_us == b_us);
}

/* Of two stored values. One number has many spellings, like 1.5 and 1.50. A tie that is missed
 * gives its rows again and again, while a false one costs only a hash. */
static bool is_tie(gs_text a, gs_text b) {
    gs_value pair[] = {gs_value_load(&(gs_cursor){.rest = a}),
                       gs_value_load(&(gs_cursor){.rest = b})};
    if (pair[0].type == GS_TEXT && pair[1].type == GS_TEXT)
        return may_sort_alike(pair[0].text, pair[1].text);
    double real;
    for (size_t i = 0; i < GS_COUNT(pair); i++)
        if (pair[i].type == GS_JSON && gs_parse_double(pair[i].text, &real))
            pair[i] = gs_value_double(real);
    return gs_value_compare(pair[0], pair[1]) == 0;
}

static bool finish_line(gs_db_reader *reader) {
    pass(&reader->handed, reader->line);
    reader->passed = reader->handed;
    if (reader->followed == GS_NO_COLUMN)
        return true;
    if (!is_tie(reader->value, gs_buffer_text(&reader->highest)))
        reader->ties.size = 0;
    reader->highest.size = 0;
    gs_buffer_add_text(&reader->highest, reader->value);
    gs_save_word(&reader->ties, gs_hash_text(reader->line));
    return !reader->highest.failed && !reader->ties.failed;
}

static bool hand_on(gs_db_reader *reader, gs_read *into, gs_error *error) {
    while (into->size < into->capacity && (reader->rest.size || reader->unread.rest.size)) {
        GS_TRY(reader->rest.size || take_line(reader, error));
        size_t size = GS_MIN(reader->rest.size, into->capacity - into->size);
        if (!size)
            continue;
        memcpy(into->data + into->size, reader->rest.data, size);
        into->size += size;
        reader->rest = (gs_text){reader->rest.data + size, reader->rest.size - size};
        GS_TRY(reader->rest.size || finish_line(reader));
    }
    return true;
}

static gs_read_status read_next(gs_input *input, gs_read *into, int wait_ms, gs_error *error) {
    gs_db_reader *reader = (gs_db_reader *)input;
    into->size = 0;
    if (!reader->rest.size && !reader->unread.rest.size) {
        if (reader->has_ended)
            return reader->passed.offset >= reader->handed.offset || refuse_change(reader, error)
                       ? GS_READ_END
                       : GS_READ_FAILED;
        int64_t early_ms = (reader->next_poll_us - gs_clock_steady_us()) / 1000;
        if (early_ms > 0)
            (void)poll(NULL, 0, (int)GS_MIN(early_ms, wait_ms));
        if (early_ms > wait_ms)
            return GS_READ_IDLE;
        if (!fetch_page(reader, error))
            return GS_READ_FAILED;
    }
    if (!hand_on(reader, into, error))
        return GS_READ_FAILED;
    return into->size ? GS_READ_DATA : GS_READ_IDLE;
}

static void close_input(gs_input *input) {
    gs_db_reader *reader = (gs_db_reader *)input;
    if (reader->db)
        reader->db->kind->free(reader->db);
    gs_db_liner_free(&reader->liner);
    gs_buffer *buffers[] = {&reader->sql, &reader->page, &reader->highest, &reader->ties};
    for (size_t i = 0; i < GS_COUNT(buffers); i++)
        gs_buffer_free(buffers[i]);
    gs_mark_tally_free(&reader->repeats);
    free(reader);
}

static bool list_fields(gs_db_liner *liner) {
    for (size_t i = 0; i < liner->columns.count; i++) {
        const gs_db_column *column = &liner->columns.items[i];
        bool is_open = column->type == GS_JSON || column->type == GS_VARIANT || column->is_nested;
        const char *name = gs_field_name_copy(column->name, &liner->arena);
        GS_TRY(name && gs_schema_add(&liner->schema, &liner->arena,
                                     (gs_field){name, is_open ? GS_VARIANT : column->type,
                                                .flags = is_open ? 0 : GS_FIELD_TYPED}));
    }
    return true;
}

static bool find_followed(gs_db_reader *reader, gs_error *error) {
    const gs_option *option = gs_option_find(reader->db->address->options, "follow");
    const gs_schema *schema = &reader->liner.schema;
    if (!option || (reader->followed = gs_schema_find(schema, option->value)) != GS_NO_COLUMN)
        return true;
    gs_suggestion suggestion = {.wanted = option->value};
    gs_schema_suggest(schema, &suggestion);
    gs_error_set(error, GS_ERROR_INVALID, option->at,
                 "follow takes a column whose values rise, and there is no column %s",
                 gs_quote(gs_text_of(option->value)).string);
    gs_suggestion_append(&suggestion, error);
    return false;
}

/* Makes the query one that WHERE and ORDER BY can follow, with arrays and records as JSON. */
static bool wrap(gs_db_reader *reader, const char *rows) {
    gs_db_columns columns = reader->liner.columns;
    gs_buffer *sql = &reader->sql;
    for (size_t i = 0; i < columns.count; i++)
        columns.items[i].name = reader->liner.schema.fields[i].name;
    gs_buffer_add_string(sql, "WITH geosieve_rows (");
    gs_db_write_names(sql, columns, columns.count);
    gs_buffer_printf(sql, ") AS (%s\n) SELECT ", rows);
    for (size_t i = 0; i < columns.count; i++) {
        gs_buffer_printf(sql, "%s%s", i ? ", " : "", columns.items[i].is_nested ? "to_json(" : "");
        gs_db_write_name(sql, gs_text_of(columns.items[i].name));
        gs_buffer_add_string(sql, columns.items[i].is_nested ? ")" : "");
    }
    gs_buffer_add_string(sql, " FROM geosieve_rows");
    return !sql->failed;
}

static gs_db_status write_rows(gs_database *db, gs_arena *arena, gs_buffer *sql, gs_error *error) {
    gs_options options = db->address->options;
    const char *query = gs_option_text(options, "query", NULL);
    if (query) {
        gs_text text = gs_text_trim(gs_text_of(query));
        gs_buffer_add(sql, text.data, text.size - gs_text_ends_with(text, ";"));
        return GS_DB_OK;
    }
    const char *table = gs_db_table_name(db->address, arena);
    if (!table)
        return GS_DB_FAILED;
    gs_buffer_printf(sql, "SELECT * FROM %s", table);
    return db->kind->write_order && !gs_option_find(options, "follow")
               ? db->kind->write_order(db, table, sql, error)
               : GS_DB_OK;
}

static bool plan_query(gs_db_reader *reader, gs_buffer *rows, gs_error *error) {
    gs_database *db = reader->db;
    gs_db_liner *liner = &reader->liner;
    GS_TRY(gs_db_settle(db, write_rows(db, &liner->arena, rows, error), error));
    const char *sql = gs_buffer_string(rows);
    GS_TRY(!rows->failed &&
           gs_db_settle(db,
                        db->kind->describe_query(db, sql, &liner->arena, &liner->columns, error),
                        error));
    GS_TRY(liner->columns.count ||
           gs_invalid(error, NULL, "%s: the query must give rows, and change nothing",
                      db->address->shown));
    GS_TRY(list_fields(liner) && find_followed(reader, error));
    bool is_plain = reader->followed == GS_NO_COLUMN;
    for (size_t i = 0; i < liner->columns.count; i++)
        is_plain &= !liner->columns.items[i].is_nested;
    if (is_plain)
        gs_buffer_add_string(&reader->sql, sql);
    return is_plain ? !reader->sql.failed : wrap(reader, sql);
}

gs_db_reader *gs_db_reader_open(const gs_db_address *address, gs_error *error) {
    gs_db_reader *reader = calloc(1, sizeof *reader);
    GS_TRY(reader);
    reader->base = (gs_input){.read = read_next, .close = close_input};
    reader->followed = GS_NO_COLUMN;
    reader->wanted_rows = FIRST_PAGE_ROWS;
    reader->liner.ignores_srids = gs_option_find(address->options, "crs");
    gs_buffer rows = {0};
    bool is_open = (reader->db = gs_db_open(address, error)) && plan_query(reader, &rows, error);
    gs_buffer_free(&rows);
    if (is_open)
        return reader;
    close_input(&reader->base);
    return NULL;
}

gs_input *gs_db_reader_input(gs_db_reader *reader) {
    return &reader->base;
}

const gs_schema *gs_db_reader_schema(const gs_db_reader *reader) {
    return &reader->liner.schema;
}

void gs_db_reader_save(const gs_db_reader *reader, uint64_t offset, gs_buffer *out) {
    if (reader->handed.offset != offset)
        return;
    gs_save_word(out, reader->handed.offset);
    gs_save_word(out, reader->handed.hash);
    gs_save_text(out, gs_buffer_text(&reader->highest));
    gs_save_text(out, gs_buffer_text(&reader->ties));
}

bool gs_db_reader_resume(gs_db_reader *reader, gs_text saved) {
    gs_cursor in = {.rest = saved};
    reader->handed.offset = gs_load_word(&in);
    reader->handed.hash = gs_load_word(&in);
    gs_buffer_add_text(&reader->highest, gs_load_text(&in));
    gs_buffer_add_text(&reader->ties, gs_load_text(&in));
    return !reader->highest.failed && !reader->ties.failed;
}
