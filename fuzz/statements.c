/* SQL from the lexer on, and the functions that call GEOS and PROJ. */
#include "fuzz.h"
#include "transport/synthetic.h"

enum { DEMO_ROWS = 8 };

/* The linker sends the engine's calls here, so that generated data is short. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__typeof__(gs_synthetic_new) __real_gs_synthetic_new, __wrap_gs_synthetic_new;

gs_synthetic *__wrap_gs_synthetic_new(const gs_synthetic_kind *kind, uint64_t rows, uint64_t seed) {
    uint64_t most = strcmp(kind->name, "zones") == 0 ? 1 : DEMO_ROWS;
    return __real_gs_synthetic_new(kind, GS_MIN(rows, most), seed);
}
// NOLINTEND(bugprone-reserved-identifier)

static bool are_harmless(gs_options options) {
    for (size_t i = 0; i < options.count; i++)
        GS_TRY(!gs_choices_have("dead_letter|proto|outline|follow|rate|speed",
                                gs_text_trim(gs_text_of(options.items[i].name))));
    return true;
}

/* It may read only generated data, and neither wait nor name a file outside the scratch folder. */
static bool is_harmless(const char *sql, gs_script script, bool writes) {
    GS_TRY(!fuzz_may_name_a_grid(gs_text_of(sql)));
    for (size_t i = 0; i < script.input_count; i++) {
        const char *url = script.inputs[i]->name;
        GS_TRY(strncmp(url, "demo://", strlen("demo://")) == 0 && !strpbrk(url, ".?") &&
               are_harmless(script.inputs[i]->options));
    }
    for (const gs_statement *one = script.items; one < script.items + script.count; one++)
        GS_TRY(are_harmless(one->options) && (!one->url || (!writes && !strpbrk(one->url, ":/~"))));
    return true;
}

static void try_script(gs_text input, gs_buffer *explained, gs_arena *arena) {
    const char *sql = gs_arena_string(arena, input);
    gs_script script = {0};
    REQUIRE(sql);
    if (gs_parse(sql, NULL, (gs_options){0}, arena, &script, &(gs_error){0}) &&
        !is_harmless(sql, script, !explained))
        return;
    gs_session session;
    fuzz_session_init(&session);
    fuzz_session_run(&session, (gs_request_to_run){sql, .explained = explained});
    gs_session_free(&session);
}

void fuzz_sql(gs_text input, gs_arena *arena) {
    gs_buffer explained = {0};
    try_script(input, &explained, arena);
    gs_buffer_free(&explained);
}

void fuzz_query(gs_text input, gs_arena *arena) {
    try_script(input, NULL, arena);
}

/* The input's next two lines are the shapes a and b. */
static void evaluate(const char *expression, gs_text input, gs_arena *arena) {
    const char *sql = gs_arena_printf(
        arena, "SELECT %s FROM (SELECT $a::geometry AS a, $b::geometry AS b)", expression);
    gs_session session;
    fuzz_session_init(&session);
    REQUIRE(sql && gs_session_bind(&session, "a", fuzz_take_line(&input, arena)) &&
            gs_session_bind(&session, "b", fuzz_take_line(&input, arena)));
    fuzz_session_run(&session, (gs_request_to_run){.sql = sql});
    gs_session_free(&session);
}

void fuzz_geos(gs_text input, gs_arena *arena) {
    static const char *const expressions[] = {
        "ST_Intersects(a, b), ST_Contains(a, b), ST_Within(a, b), ST_Covers(a, b)",
        "ST_Relate(a, b), ST_Touches(a, b), ST_Crosses(a, b), ST_Equals(a, b)",
        "ST_Union(a, b), ST_Intersection(a, b), ST_Difference(a, b), ST_SymDifference(a, b)",
        "ST_Distance(a, b), ST_DWithin(a, b, 1000), ST_ClosestPoint(a, b), ST_ShortestLine(a, b)",
        "ST_Area(a), ST_Length(a), ST_Perimeter(a), ST_Centroid(a), ST_PointOnSurface(b)",
        "ST_Buffer(a, 500, 2), ST_Buffer(b, -500, 2), ST_Expand(a, 500)",
        "ST_ConvexHull(a), ST_Boundary(a), ST_Simplify(a, 9), ST_SimplifyPreserveTopology(b, 9)",
        "ST_IsValidReason(a), ST_IsSimple(a), ST_MakeValid(a), ST_UnaryUnion(b)",
        "ST_Collect(a, b), ST_MakeLine(a, b), ST_MakePolygon(a, b), ST_Reverse(a), ST_Multi(b)",
        "ST_Union_Agg(a), ST_Collect(b), ST_Extent(a), ST_MakeLine(b)",
    };
    const char *expression = FUZZ_PICK(&input, expressions);
    evaluate(expression, input, arena);
}

void fuzz_proj(gs_text input, gs_arena *arena) {
    /* Mercator, feet, two poles, a zone at 180 degrees, another datum, an ESRI code and none. */
    static const int codes[] = {3857, 2263, 3413, 3031, 32660, 4267, 54009, 1};
    int code = FUZZ_PICK(&input, codes);
    const char *expression = gs_arena_printf(
        arena, "ST_Area(ST_Transform(a, %d)), ST_Transform(ST_SetSRID(b, %d), 4326)", code, code);
    REQUIRE(expression);
    evaluate(expression, input, arena);
}
