/* The formats, each read from a scratch file by the whole engine. An input's first three bytes
 * choose the source's options, the query and the size of a chunk. */
#include "base/confinement.h"
#include "format/protobuf.h"
#include "reading.h"

#include <stdlib.h>
#include <unistd.h>

/* Every level of vector code up to `most`, in small chunks, must agree with the portable code. */
static void read_file(const char *path, const char *from, gs_simd most, gs_text input,
                      gs_arena *arena) {
    fuzz_reading way = fuzz_choose_query(&input, from, arena);
    size_t chunk_bytes = fuzz_choose_chunk_bytes(&input);
    fuzz_write_file(path, input);
    gs_buffer expected = fuzz_outcome_of(way);
    for (gs_simd level = GS_SIMD_AVX2; level <= most; level++) {
        way.simd = GS_MIN(level, gs_simd_best());
        way.chunk_bytes = level == most ? chunk_bytes : 0;
        gs_buffer actual = fuzz_outcome_of(way);
        fuzz_require_same(gs_buffer_text(&expected), gs_buffer_text(&actual));
        gs_buffer_free(&actual);
    }
    gs_buffer_free(&expected);
}

typedef struct {
    const char *path, *options;
} source;

static void read_one_of(const source *sources, size_t count, gs_simd most, gs_text input,
                        gs_arena *arena) {
    source chosen = sources[fuzz_choose(&input, count)];
    const char *from = gs_arena_printf(arena, chosen.options ? "'%s' WITH (%s)" : "'%s'",
                                       chosen.path, chosen.options);
    REQUIRE(from);
    read_file(chosen.path, from, most, input, arena);
}

void fuzz_csv(gs_text input, gs_arena *arena) {
    static const source sources[] = {
        {"in.csv", NULL},
        {"in", NULL},
        {"in.tsv", "quote = '', null = 'NA'"},
        {"in.csv", "delimiter = ';', decimal = ',', date_order = 'dmy'"},
        {"in.csv", "header = false, skip = 1"},
        {"in.csv", "encoding = 'windows-1252', timezone = '+05:30', antimeridian = 'cross'"},
    };
    read_one_of(sources, GS_COUNT(sources), GS_SIMD_AVX512, input, arena);
}

void fuzz_json(gs_text input, gs_arena *arena) {
    static const source sources[] = {
        {"in.json", NULL}, {"in.ndjson", NULL}, {"in.geojson", "antimeridian = 'cross'"}};
    read_one_of(sources, GS_COUNT(sources), GS_SIMD_AVX512, input, arena);
}

static char hex_digit(int value) {
    return "0123456789ABCDEF"[value & 15];
}

/* Few mutants would get past the checksums of sentences and of tag blocks. */
static gs_text with_right_checksums(gs_text input, gs_arena *arena) {
    char *text = gs_arena_string(arena, input);
    REQUIRE(text);
    uint8_t sum = 0;
    for (size_t i = 3; i + 2 < input.size; i++) {
        if (text[i] == '*' && text[i + 1] != '?') {
            text[i + 1] = hex_digit(sum >> 4);
            text[i + 2] = hex_digit(sum);
        }
        sum = strchr("!$\\", text[i]) ? 0 : sum ^ (uint8_t)text[i];
    }
    return (gs_text){text, input.size};
}

void fuzz_nmea(gs_text input, gs_arena *arena) {
    static const source sources[] = {{"in.nmea", NULL}, {"in.nmea", "enrich = true"}};
    read_one_of(sources, GS_COUNT(sources), GS_SIMD_AVX2, with_right_checksums(input, arena),
                arena);
}

void fuzz_msgpack(gs_text input, gs_arena *arena) {
    read_one_of(&(source){"in.msgpack", NULL}, 1, GS_SIMD_AVX2, input, arena);
}

#define REPORTS "proto = 'report.desc', message = 'Report'"

/* The last source is JSON, which is then written as Protocol Buffers. */
void fuzz_protobuf(gs_text input, gs_arena *arena) {
    static const source sources[] = {
        {"in.pb", REPORTS}, {"in.pb", REPORTS ", delimited = true"}, {"in.ndjson", NULL}};
    source chosen = sources[input.size ? (uint8_t)input.data[0] % GS_COUNT(sources) : 0];
    read_one_of(sources, GS_COUNT(sources), GS_SIMD_AVX2, input, arena);
    const char *sql = gs_arena_printf(arena,
                                      "CREATE SOURCE s FROM '%s' WITH (%s); CREATE SINK k FROM s "
                                      "TO 'out.pb' WITH (" REPORTS ", delimited = true)",
                                      chosen.path, chosen.options ? chosen.options : "null = ''");
    REQUIRE(sql);
    gs_buffer written = fuzz_outcome_of((fuzz_reading){sql, .format = "ndjson"});
    gs_buffer_free(&written);
}

void fuzz_compressed(gs_text input, gs_arena *arena) {
    static const source sources[] = {{"in.csv.gz", NULL}, {"in.json.zst", NULL}, {"in", NULL}};
    read_one_of(sources, GS_COUNT(sources), GS_SIMD_AVX2, input, arena);
}

void fuzz_layer(gs_text input, gs_arena *arena) {
    static const source sources[] = {{"in.fgb", NULL}, {"in.gpkg", NULL}};
    read_one_of(sources, GS_COUNT(sources), GS_SIMD_PORTABLE, input, arena);
}

/* The input takes the place of one of a sound shapefile's files. */
void fuzz_shapefile(gs_text input, gs_arena *arena) {
    static const source parts[] = {
        {"in/kinds.shp", "antimeridian = 'cross'"},
        {"in/kinds.shx", "null = ''"},
        {"in/kinds.dbf", "null = ''"},
        {"in/kinds.dbf", "encoding = 'windows-1252'"},
        {"in/kinds.cpg", "layer = 'kinds'"},
        {"in/kinds.prj", "null = ''"},
    };
    static gs_buffer sound;
    if (!sound.size)
        fuzz_folder_read("shapefile", &sound);
    fuzz_folder_write("in", gs_buffer_text(&sound));
    source part = FUZZ_PICK(&input, parts);
    const char *from = gs_arena_printf(arena, "'in/kinds.shp' WITH (%s)", part.options);
    REQUIRE(from);
    read_file(part.path, from, GS_SIMD_PORTABLE, input, arena);
}

/* A schema for protoc, whose imports are looked for before that runs. */
void fuzz_imports(gs_text input, gs_arena *arena) {
    char path[PATH_MAX];
    gs_error error = {0};
    fuzz_write_file("in.proto", input);
    const gs_confinement *confinement =
        gs_confinement_new((gs_confinement_rules){.root = "."}, arena, &error);
    REQUIRE(confinement && realpath("in.proto", path));
    if (!gs_proto_confine_imports(confinement, path, &error))
        fuzz_require_cause(&error);
}

void fuzz_sqlite(gs_text input, gs_arena *arena) {
    fuzz_choose(&input, 1);
    unlink("in.db-wal");
    unlink("in.db-shm");
    read_file("in.db", "'sqlite:///in.db?table=t'", GS_SIMD_PORTABLE, input, arena);
}
