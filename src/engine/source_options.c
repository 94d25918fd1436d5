/* The options that every source takes. */
#include "base/confinement.h"
#include "engine/receiver.h"
#include "engine/source_state.h"

#define LIVE_LATENESS_US (5 * GS_SECOND_US)
#define NETWORK_IDLE_US (60 * GS_SECOND_US)
#define NETWORK_SKEW_US (3600 * GS_SECOND_US)
#define MOST_LATENESS_US (GS_TIME_MAX_US - GS_TIME_MIN_US)

const gs_option_spec gs_source_options[] = {
    {"format", GS_OPTION_TEXT, .help = "Default: by extension, else by content."},
    {"encoding", GS_OPTION_TEXT,
     .help = "As `iconv` names it, like `'windows-1252'`, for files without a byte-order mark. "
             "Default: UTF-8."},
    {"line_ends", GS_OPTION_CHOICE,
     "`'any'` reads every CR, LF and CRLF as LF, also within quotes. Default: `'first'`, the kind "
     "that ends the first line.",
     "first|any"},
    {"types", GS_OPTION_TEXT, .help = "Overrides inferred types: `'zip text, fare double'`."},
    {"null", GS_OPTION_TEXT,
     .help = "What means NULL besides an empty field: `'NA'`, or a list like `['NA', '-', -999]`."},
    {"lon", GS_OPTION_TEXT, .help = "The column or path of the longitude, or of x."},
    {"lat", GS_OPTION_TEXT, .help = "The column or path of the latitude, or of y."},
    {"geometry", GS_OPTION_TEXT, .help = "The column or path of a WKT or GeoJSON geometry."},
    {"crs", GS_OPTION_TEXT,
     .help = "What the positions are in, like `'EPSG:3857'`. They are converted to WGS84."},
    {"null_island", GS_OPTION_BOOL, .help = "Reads the position (0 0) as missing. Default: false."},
    {"antimeridian", GS_OPTION_CHOICE,
     "Whether a polygon edge that spans over 180 degrees goes the short way, across 180, or as "
     "drawn. Default: such an edge is an error.",
     "cross|planar"},
    {"time", GS_OPTION_TEXT, .help = "The column or path of `event_time`."},
    {"time_format", GS_OPTION_TEXT,
     .help = "A `strptime` pattern; `epoch_s`, `epoch_ms`, `epoch_us` or `epoch_ns`; or "
             "`spreadsheet` for days like 42400.5."},
    {"date_order", GS_OPTION_CHOICE,
     "Of dates like 01/02/2016. Default: what the first records prove.", "dmy|mdy"},
    {"timezone", GS_OPTION_TEXT,
     .help = "Of times that state none, of calendar windows and of date functions. Default: UTC."},
    {"lateness", GS_OPTION_TEXT,
     .help = "How far behind the highest time a record may be, like `'10 minutes'`. Default: "
             "`'all'` on files, 5 seconds on live sources."},
    {"on_late", GS_OPTION_CHOICE,
     "Whether a run with over 1% of its records late fails at its end. Default: `'fail'`.",
     "fail|drop"},
    {"idle_timeout", GS_OPTION_TEXT,
     .help =
         "After this long without a record, a live source or one of its partitions stops holding "
         "open the windows of the others. Default: 1 minute on a network, else never."},
    {"max_skew", GS_OPTION_TEXT,
     .help = "Rejects a record whose time is this far ahead: of the clock on a network, where the "
             "default is `'1 hour'`, and else of its neighbours'."},
    {"dedupe", GS_OPTION_TEXT,
     .help = "Drops a record that repeats these values of an earlier one: `[id, event_time]`."},
    {"dedupe_within", GS_OPTION_TEXT,
     .help = "How close in time a repeat must be, and so how long values are remembered. Default: "
             "for ever."},
    {"rate", GS_OPTION_NUMBER, .help = "Replays a file at so many records a second."},
    {"speed", GS_OPTION_NUMBER,
     .help = "Replays a file at so many times real time, by `event_time`."},
    {"dead_letter", GS_OPTION_TEXT, .help = "A file or URL for rejected and late records."},
    {0},
};

const gs_option_spec gs_message_options[] = {
    {"example", GS_OPTION_TEXT,
     .help = "A record in JSON, or the header of CSV and perhaps a row, to learn the columns from. "
             "Default: the first record that comes."},
    {0},
};

static bool blame(const gs_option *option, gs_error *error) {
    if (error->code == GS_ERROR_INVALID)
        error->at = option->at;
    return false;
}

static bool read_lateness(gs_source *source, gs_error *error) {
    const gs_option *option = gs_option_find(source->spec.options, "lateness");
    int64_t *lateness_us = &source->facts.lateness_us;
    bool is_live = source->feed.is_live || source->replay.option;
    *lateness_us = is_live && !option ? LIVE_LATENESS_US : GS_LATENESS_ALL;
    if (!option || gs_name_equal(option->value, "all"))
        return true;
    *lateness_us = 0;
    if (strcmp(option->value, "0") != 0 &&
        (!gs_duration_parse(gs_text_of(option->value), lateness_us) || *lateness_us < 0 ||
         *lateness_us > MOST_LATENESS_US))
        return gs_invalid(error, option->at,
                          "lateness takes a duration like '10 minutes', or 'all'");
    return true;
}

/* 0 if the option is not given. */
static bool read_duration(gs_options options, const char *name, int64_t *duration_us,
                          gs_error *error) {
    const gs_option *option = gs_option_find(options, name);
    return !option ||
           (gs_duration_parse(gs_text_of(option->value), duration_us) && *duration_us > 0 &&
            *duration_us <= MOST_LATENESS_US) ||
           gs_invalid(error, option->at, "%s takes a duration like '10 minutes'", name);
}

/* The format is not known yet, so for now the options of any will do. */
static bool check_names(const gs_source *source, gs_error *error) {
    const gs_option_spec *tables[32] = {gs_source_options, source->transport->options};
    size_t count = 2;
    for (const gs_format *const *format = gs_formats; *format && count < GS_COUNT(tables); format++)
        tables[count++] = (*format)->options;
    return gs_options_check(source->spec.options, tables, count, error);
}

static void set_network_defaults(gs_source *source) {
    int64_t skew_us = source->facts.max_skew_us;
    source->clock_skew_us = skew_us ? skew_us : NETWORK_SKEW_US;
    source->facts.max_skew_us = 0;
    source->idle_timeout_us = source->idle_timeout_us ? source->idle_timeout_us : NETWORK_IDLE_US;
}

bool gs_source_read_options(gs_source *source, gs_error *error) {
    gs_options options = source->spec.options;
    const gs_receiver *receiver = source->spec.receiver; /* which has checked the names */
    GS_TRY((receiver || check_names(source, error)) &&
           gs_replay_read_options(&source->replay, options, error));
    const gs_option *pace = source->replay.option;
    if (pace && (receiver || source->spec.is_table || source->spec.supply))
        return gs_invalid(error, pace->at, "%s is for whole files that are read as streams",
                          pace->name);
    GS_TRY(read_lateness(source, error) &&
           read_duration(options, "idle_timeout", &source->idle_timeout_us, error) &&
           read_duration(options, "max_skew", &source->facts.max_skew_us, error) &&
           read_duration(options, "dedupe_within", &source->facts.dedupe_within_us, error));
    if (receiver && !receiver->is_file)
        set_network_defaults(source);

    const gs_option *option = gs_option_find(options, "format");
    GS_TRY(!option || gs_format_named(option->value, true, option->at, error));
    if ((option = gs_option_find(options, "timezone")))
        GS_TRY(gs_zone_load(option->value, source->arena, &source->style.zone, error) ||
               blame(option, error));
    if ((option = gs_option_find(options, "time_format")))
        GS_TRY(gs_time_format_check(source->style.format = option->value, error) ||
               blame(option, error));
    if ((option = gs_option_find(options, "dead_letter")))
        GS_TRY(gs_destination_init(&(gs_destination){0}, option->value, NULL, &gs_ndjson_format,
                                   error) ||
               blame(option, error));
    if (gs_option_find(options, "date_order"))
        source->style.order =
            gs_option_is(options, "date_order", "dmy") ? GS_DAY_FIRST : GS_MONTH_FIRST;
    if (gs_option_find(options, "antimeridian"))
        source->antimeridian = gs_option_is(options, "antimeridian", "cross")
                                   ? GS_ANTIMERIDIAN_CROSS
                                   : GS_ANTIMERIDIAN_PLANAR;
    source->drops_null_island = gs_option_is(options, "null_island", "true");
    source->facts.zone = source->style.zone;
    return true;
}

/* A member that the first message lacks may come with later ones. */
static bool add_field(gs_source *source, const char *name) {
    size_t column = source->stored.count;
    gs_leaf *leaves = GS_ARRAY(source->arena, gs_leaf, source->leaf_count + 1);
    gs_time_style *styles = GS_ARRAY(source->arena, gs_time_style, column + 1);
    GS_TRY(leaves && styles);
    memcpy(leaves, source->leaves, column * sizeof *leaves);
    leaves[column] = (gs_leaf){name, .column = (int)column};
    memcpy(leaves + column + 1, source->leaves + column,
           (source->leaf_count++ - column) * sizeof *leaves);
    memcpy(styles, source->styles, column * sizeof *styles);
    styles[column] = source->style;
    styles[column].format = NULL;
    source->leaves = leaves;
    source->styles = styles;
    return GS_APPEND(source->arena, source->stored.fields, source->stored.count,
                     (gs_field){name, .type = GS_VARIANT});
}

static bool apply_type(gs_source *source, gs_text entry, const char *at, gs_error *error) {
    const char *space = entry.size ? memrchr(entry.data, ' ', entry.size) : NULL;
    gs_type type;
    if (!space || !gs_type_parse(gs_text_between(space, entry.data + entry.size), &type))
        return gs_invalid(error, at, "types takes names and types, like 'zip text, fare double'");
    gs_text bare = gs_text_trim(gs_text_between(entry.data, space));
    if (bare.size > 2 && bare.data[0] == '"' && bare.data[bare.size - 1] == '"')
        bare = (gs_text){bare.data + 1, bare.size - 2};
    const char *name = gs_arena_string(source->arena, bare);
    GS_TRY(name);
    if (source->spec.receiver && gs_schema_find(&source->stored, name) == GS_NO_COLUMN &&
        !source->parts[0].layout.is_untyped && !source->facts.is_known_whole)
        GS_TRY(add_field(source, name));
    int column = gs_schema_find(&source->stored, name);
    if (column == GS_NO_COLUMN) {
        gs_suggestion suggestion = {.wanted = name};
        gs_schema_suggest(&source->stored, &suggestion);
        gs_error_set(error, GS_ERROR_INVALID, at, "%s has no column %s", source->feed.reporter.name,
                     gs_quote(gs_text_of(name)).string);
        gs_suggestion_append(&suggestion, error);
        return false;
    }
    gs_field *field = &source->stored.fields[column];
    /* Times in none of the usual spellings can only be in the source's format. */
    const size_t *counts = source->leaves[column].evidence.counts;
    if ((type == GS_TIMESTAMP || type == GS_DATE) && !counts[GS_TIMESTAMP] && !counts[GS_DATE])
        source->styles[column].format = source->style.format;
    field->type = type;
    field->seen = GS_NULL;
    field->flags = (field->flags | GS_FIELD_DECLARED) &
                   ~(unsigned)(GS_FIELD_IN_MESSAGE | GS_FIELD_NUMERAL_TEXT);
    return true;
}

static bool apply_crs(gs_source *source, gs_error *error) {
    const gs_option *option = gs_option_find(source->spec.options, "crs");
    const char *name = option ? option->value : NULL, *first = NULL;
    for (size_t i = 0; !option && i < source->facts.partitions.count; i++) {
        const gs_part_state *part = &source->parts[i];
        const char *own =
            part->layout.crs && !gs_crs_is_wgs84(part->layout.crs) ? part->layout.crs : "WGS84";
        if (part->layout.format && name && strcmp(name, own) != 0)
            return gs_fail(error, "%s is in crs %s, but %s is in %s", first, name, part->name, own);
        if (part->layout.format) {
            name = own;
            first = part->name;
        }
    }
    if (!name || !strcmp(name, "WGS84") || gs_crs_is_wgs84(name))
        return true;
    GS_TRY(gs_confinement_allows_crs(source->spec.options.confinement, name, error));
    source->crs_name = name;
    return (source->converters[0] = gs_crs_new(name, error)) || (option && blame(option, error));
}

static bool apply_dead_letter(gs_source *source, gs_error *error) {
    gs_reporter *reporter = &source->feed.reporter;
    const gs_receiver *receiver = source->spec.receiver;
    const gs_format *stated = receiver ? receiver->reader->format : NULL;
    bool has_binary = stated && stated->is_binary;
    for (size_t i = 0; i < source->facts.partitions.count; i++)
        has_binary |= source->parts[i].layout.format && source->parts[i].layout.format->is_binary;
    gs_letter_kind kind = receiver && !receiver->is_file ? GS_LETTERS_OF_MESSAGES
                          : has_binary                   ? GS_LETTERS_OF_BYTES
                                                         : GS_LETTERS_OF_LINES;
    const char *url = gs_option_text(source->spec.options, "dead_letter", NULL);
    return !url || ((reporter->dead_letter_url = gs_url_shown(url, source->arena)) &&
                    (reporter->dead_letters = gs_dead_letters_new(
                         source->arena, url, source->spec.options.confinement, kind, error)));
}

bool gs_source_apply_options(gs_source *source, gs_error *error) {
    const gs_option *types = gs_option_find(source->spec.options, "types");
    for (const char *at = types ? types->value : NULL; at;
         at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
        GS_TRY(apply_type(source, gs_text_trim(gs_text_between(at, strchrnul(at, ','))), types->at,
                          error));
    /* Any member may now differ from its column, so none can be written as it came. */
    for (size_t i = 0; gs_option_find(source->spec.options, "null") && i < source->stored.count;
         i++)
        source->stored.fields[i].flags &= ~(unsigned)GS_FIELD_IN_MESSAGE;
    return source->is_guide || (apply_dead_letter(source, error) && apply_crs(source, error));
}
