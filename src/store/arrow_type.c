#include "store/arrow_type.h"

#include "base/json.h"
#include "base/number.h"
#include "base/options.h"
#include "base/printable.h"

enum { DEEPEST_NESTING = 64 };

/* One that ends in a colon has parameters after it. */
static const struct {
    const char *format;
    gs_arrow_kind kind;
    gs_type type;
    int width;
    int64_t multiplier, divisor;
} formats[] = {
    {"n", GS_ARROW_NULL, GS_VARIANT, .width = 0},
    {"b", GS_ARROW_BOOL, GS_BOOL, .width = 0},
    {"c", GS_ARROW_INT, GS_INT, .width = 1},
    {"s", GS_ARROW_INT, GS_INT, .width = 2},
    {"i", GS_ARROW_INT, GS_INT, .width = 4},
    {"l", GS_ARROW_INT, GS_INT, .width = 8},
    {"C", GS_ARROW_UNSIGNED, GS_INT, .width = 1},
    {"S", GS_ARROW_UNSIGNED, GS_INT, .width = 2},
    {"I", GS_ARROW_UNSIGNED, GS_INT, .width = 4},
    {"L", GS_ARROW_UNSIGNED, GS_INT, .width = 8},
    {"e", GS_ARROW_FLOAT, GS_DOUBLE, .width = 2},
    {"f", GS_ARROW_FLOAT, GS_DOUBLE, .width = 4},
    {"g", GS_ARROW_FLOAT, GS_DOUBLE, .width = 8},
    {"d:", GS_ARROW_DECIMAL, GS_DOUBLE, .width = 16},
    {"u", GS_ARROW_TEXT, GS_TEXT, .width = 4},
    {"U", GS_ARROW_TEXT, GS_TEXT, .width = 8},
    {"vu", GS_ARROW_TEXT, GS_TEXT, .width = GS_ARROW_VIEW_BYTES},
    {"z", GS_ARROW_BYTES, GS_TEXT, .width = 4},
    {"Z", GS_ARROW_BYTES, GS_TEXT, .width = 8},
    {"vz", GS_ARROW_BYTES, GS_TEXT, .width = GS_ARROW_VIEW_BYTES},
    {"w:", GS_ARROW_BYTES, GS_TEXT, .width = 0},
    {"tdD", GS_ARROW_DATE, GS_DATE, 4, 1, 1},
    {"tdm", GS_ARROW_DATE, GS_DATE, 8, 1, 86400000},
    {"tss:", GS_ARROW_TIMESTAMP, GS_TIMESTAMP, 8, 1000000, 1},
    {"tsm:", GS_ARROW_TIMESTAMP, GS_TIMESTAMP, 8, 1000, 1},
    {"tsu:", GS_ARROW_TIMESTAMP, GS_TIMESTAMP, 8, 1, 1},
    {"tsn:", GS_ARROW_TIMESTAMP, GS_TIMESTAMP, 8, 1, 1000},
    {"tDs", GS_ARROW_DURATION, GS_INTERVAL, 8, 1000000, 1},
    {"tDm", GS_ARROW_DURATION, GS_INTERVAL, 8, 1000, 1},
    {"tDu", GS_ARROW_DURATION, GS_INTERVAL, 8, 1, 1},
    {"tDn", GS_ARROW_DURATION, GS_INTERVAL, 8, 1, 1000},
    {"tts", GS_ARROW_DURATION, GS_INTERVAL, 4, 1000000, 1},
    {"ttm", GS_ARROW_DURATION, GS_INTERVAL, 4, 1000, 1},
    {"ttu", GS_ARROW_DURATION, GS_INTERVAL, 8, 1, 1},
    {"ttn", GS_ARROW_DURATION, GS_INTERVAL, 8, 1, 1000},
    {"+l", GS_ARROW_LIST, GS_VARIANT, .width = 4},
    {"+L", GS_ARROW_LIST, GS_VARIANT, .width = 8},
    {"+vl", GS_ARROW_LIST, GS_VARIANT, .width = 4},
    {"+vL", GS_ARROW_LIST, GS_VARIANT, .width = 8},
    {"+w:", GS_ARROW_LIST, GS_VARIANT, .width = 0},
    {"+m", GS_ARROW_MAP, GS_VARIANT, .width = 4},
    {"+s", GS_ARROW_STRUCT, GS_VARIANT, .width = 0},
};

/* Takes the digits that `at` points to. Negative if there are none, or too many for an int. */
static int take_count(const char **at) {
    gs_text digits = {*at, strspn(*at, "0123456789")};
    int64_t count;
    *at += digits.size;
    return gs_parse_int(digits, &count) && count <= INT32_MAX ? (int)count : -1;
}

static bool take_sign(const char **at, char sign) {
    return **at == sign && ++*at;
}

/* "precision,scale" and perhaps ",bits". */
static bool read_decimal(const char *at, gs_arrow_type *type) {
    int precision = take_count(&at);
    GS_TRY(precision >= 0 && take_sign(&at, ','));
    bool is_negative = take_sign(&at, '-');
    int scale = take_count(&at);
    type->scale = is_negative ? -scale : scale;
    type->type = !scale && precision <= 18 ? GS_INT : GS_DOUBLE;
    int bits = take_sign(&at, ',') ? take_count(&at) : 128;
    type->width = bits / 8;
    return scale >= 0 && !*at && (bits == 32 || bits == 64 || bits == 128 || bits == 256);
}

static bool read_parameters(const char *at, gs_arrow_type *type) {
    if (type->kind == GS_ARROW_DECIMAL)
        return read_decimal(at, type);
    bool is_sized = !type->width && (type->kind == GS_ARROW_BYTES || type->kind == GS_ARROW_LIST);
    return !is_sized || ((type->size = take_count(&at)) >= 0 && !*at);
}

/* Values are read on trust, so a field must have the parts that its format promises. */
static bool has_its_parts(const gs_arrow_schema *schema, gs_arrow_kind kind) {
    if (schema->dictionary)
        return kind == GS_ARROW_INT || kind == GS_ARROW_UNSIGNED;
    if (kind == GS_ARROW_MAP)
        return schema->n_children == 1 && strcmp(schema->children[0]->format, "+s") == 0 &&
               schema->children[0]->n_children == 2;
    return kind == GS_ARROW_STRUCT || schema->n_children == (kind == GS_ARROW_LIST);
}

static void read_format(const gs_arrow_schema *schema, gs_arrow_type *type) {
    const char *format = schema->format;
    size_t size = strcspn(format, ":");
    size += format[size] == ':';
    *type = (gs_arrow_type){.type = GS_VARIANT};
    for (size_t i = 0; i < GS_COUNT(formats); i++)
        if (gs_text_equal((gs_text){format, size}, gs_text_of(formats[i].format)))
            *type = (gs_arrow_type){.kind = formats[i].kind,
                                    .type = formats[i].type,
                                    .width = formats[i].width,
                                    .multiplier = formats[i].multiplier,
                                    .divisor = formats[i].divisor};
    if (!read_parameters(format + size, type) || !has_its_parts(schema, type->kind))
        *type = (gs_arrow_type){.type = GS_VARIANT};
    type->is_local = type->kind == GS_ARROW_TIMESTAMP && !format[size];
    type->has_sizes = type->kind == GS_ARROW_LIST && format[1] == 'v';
}

static gs_text take_counted(const char **at) {
    int32_t size;
    memcpy(&size, *at, sizeof size);
    gs_text text = {*at + sizeof size, (size_t)size};
    *at = text.data + size;
    return text;
}

static gs_text find_metadata(const gs_arrow_schema *schema, const char *wanted) {
    int32_t count = 0;
    if (schema->metadata)
        memcpy(&count, schema->metadata, sizeof count);
    for (const char *at = count ? schema->metadata + sizeof count : NULL; count > 0; count--) {
        gs_text key = take_counted(&at), value = take_counted(&at);
        if (gs_text_equal(key, gs_text_of(wanted)))
            return gs_text_trim(value);
    }
    return (gs_text){0};
}

static gs_text member_of(gs_text json, const char *name) {
    return gs_json_is(json, '{') ? gs_json_get(json, name) : (gs_text){0};
}

/* It is a name, or PROJJSON. The latter goes by its code if it has one, which spares loading PROJ
 * for WGS84. */
static bool read_crs(gs_text crs, gs_arena *arena, gs_arrow_type *type) {
    gs_text id = member_of(crs, "id"), authority = member_of(id, "authority"),
            code = member_of(id, "code");
    if (gs_json_is(authority, '"') && code.size) {
        GS_TRY(gs_json_string(authority, arena, &authority) &&
               (!gs_json_is(code, '"') || gs_json_string(code, arena, &code)));
        return (type->crs = gs_arena_printf(arena, "%.*s:%.*s", (int)authority.size, authority.data,
                                            (int)code.size, code.data));
    }
    GS_TRY(!gs_json_is(crs, '"') || gs_json_string(crs, arena, &crs));
    return !crs.size || (type->crs = gs_arena_string(arena, crs));
}

static bool holds_coordinates(const gs_arrow_type *type) {
    bool is_pair = type->kind == GS_ARROW_STRUCT && type->child_count >= 2;
    GS_TRY(is_pair || (type->kind == GS_ARROW_LIST && type->size >= 2));
    for (size_t i = 0; i < type->child_count; i++)
        GS_TRY(type->children[i].kind == GS_ARROW_FLOAT && type->children[i].width == 8);
    return true;
}

/* `encoding` is GeoArrow's or GeoParquet's name for it. */
static bool read_geometry(gs_text encoding, gs_text details, gs_arena *arena, gs_arrow_type *type) {
    if (gs_text_is(encoding, "wkb") && type->kind == GS_ARROW_BYTES)
        type->kind = GS_ARROW_WKB;
    else if (gs_text_is(encoding, "point") && holds_coordinates(type))
        type->kind = GS_ARROW_POINT;
    else if (!gs_text_is(encoding, "wkt") || type->kind != GS_ARROW_TEXT)
        GS_TRY(type->unreadable =
                   gs_arena_printf(arena, "geoarrow.%.*s", (int)encoding.size, encoding.data));
    type->type = GS_GEOMETRY;
    return read_crs(member_of(details, "crs"), arena, type);
}

static bool read_extension(const gs_arrow_schema *schema, gs_arena *arena, gs_arrow_type *type) {
    static const char family[] = "geoarrow.";
    gs_text name = find_metadata(schema, "ARROW:extension:name");
    if (gs_text_is(name, "arrow.json") && type->kind == GS_ARROW_TEXT) {
        type->kind = GS_ARROW_JSON;
        type->type = GS_VARIANT;
    }
    /* Its numbers count periods of some length since 1970, and would pass for plain ones. */
    if (gs_text_is(name, "pandas.period"))
        type->unreadable = "pandas.period";
    size_t size = strlen(family);
    return name.size <= size || memcmp(name.data, family, size) != 0 ||
           read_geometry((gs_text){name.data + size, name.size - size},
                         find_metadata(schema, "ARROW:extension:metadata"), arena, type);
}

static bool read_type(const gs_arrow_schema *schema, int depth, gs_arena *arena,
                      gs_arrow_type *type) {
    read_format(schema, type);
    GS_TRY(type->name = gs_field_name_copy(schema->name, arena));
    if (type->kind == GS_ARROW_UNKNOWN || depth > DEEPEST_NESTING)
        return (type->unreadable = gs_arena_string(arena, gs_text_of(schema->format)));
    type->child_count = schema->dictionary ? 1 : (size_t)schema->n_children;
    GS_TRY(type->children = GS_ZEROED(arena, gs_arrow_type, type->child_count));
    for (size_t i = 0; i < type->child_count; i++) {
        gs_arrow_type *child = &type->children[i];
        GS_TRY(read_type(schema->dictionary ? schema->dictionary : schema->children[i], depth + 1,
                         arena, child));
        type->unreadable = type->unreadable ? type->unreadable : child->unreadable;
    }
    if (schema->dictionary) {
        type->is_unsigned = type->kind == GS_ARROW_UNSIGNED;
        type->kind = GS_ARROW_DICTIONARY;
        type->type = type->children->type;
        type->crs = type->children->crs;
    }
    return read_extension(schema, arena, type);
}

/* A GeoParquet file describes its geometries in the metadata of the whole table. */
static bool read_geoparquet(gs_text columns, gs_arena *arena, gs_arrow_type *column) {
    gs_text details = member_of(columns, column->name), encoding = member_of(details, "encoding");
    return column->type == GS_GEOMETRY || !gs_json_is(encoding, '"') ||
           (gs_json_string(encoding, arena, &encoding) &&
            read_geometry(encoding, details, arena, column));
}

bool gs_arrow_type_read(const gs_arrow_schema *schema, gs_arena *arena, gs_arrow_type *table,
                        gs_error *error) {
    GS_TRY(read_type(schema, 0, arena, table));
    if (table->kind != GS_ARROW_STRUCT)
        return gs_invalid(error, NULL, "it is one Arrow array, not a table of named columns");
    if (table->child_count > GS_MAX_COLUMNS)
        return gs_invalid(error, NULL, "it has over %d columns", GS_MAX_COLUMNS);
    gs_text geo = find_metadata(schema, "geo"), described = member_of(geo, "columns");
    gs_text primary = member_of(geo, "primary_column");
    GS_TRY(!gs_json_is(primary, '"') || gs_json_string(primary, arena, &primary));
    gs_schema names = {0};
    for (size_t i = 0; i < table->child_count; i++) {
        gs_arrow_type *column = &table->children[i];
        GS_TRY(read_geoparquet(described, arena, column) &&
               gs_schema_add(&names, arena, (gs_field){.name = column->name}));
        bool is_primary = column->type == GS_GEOMETRY && primary.size &&
                          gs_text_equal(primary, gs_text_of(column->name));
        column->name = names.fields[i].name;
        table->primary = is_primary ? column->name : table->primary;
    }
    return true;
}
