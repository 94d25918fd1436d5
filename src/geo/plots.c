/* A ring is kept as floats about its middle, so that one of a dozen edges is two cache lines and
 * one vector. Floats decide wherever their rounding cannot matter, and the shape's own doubles the
 * rest. */
#include "geo/plots.h"

#include "base/pages.h"
#include "geo/box_tree.h"
#include "geo/edge.h"
#include "geo/geos_context.h"

#include <stdlib.h>

enum { MOST_EDGES = 128, LANES = 16, PLOTS_AHEAD = 16 };
/* Each round of tests begins by waiting for its first plots. */
enum { TESTED_AT_ONCE = 1024 };
/* A plot's name is its place in units, above the count of cache lines that testing it may read. */
enum { UNIT_BYTES = 16, LINE_BYTES = 64, LINE_COUNT_BITS = 5, MOST_UNITS = 1 << 25 };

/* A way is tested against each plot whose box it meets, so a deeper pile is left to a cell index.
 */
enum { MOST_IN_PILE = 128 };

/* Of its box, so that few ways are tested in vain. */
#define LEAST_FILLED 0.2
/* Keeps products of floats far from underflow. */
#define LEAST_SIDE_DEG 1e-9

typedef struct {
    float x, y;
    float reach; /* no coordinate about (x y) is larger */
    uint32_t shape, edge_count;
    float corners[]; /* every x, with the first again at the end; then likewise every y */
} plot;

struct gs_plots {
    const gs_geometry *shapes;
    gs_buffer words; /* plots, which the tree names by their places, and a vector of padding */
    gs_box_tree *tree;
};

static bool find_ring(gs_geometry shape, gs_path *ring) {
    gs_path_cursor cursor = gs_paths_of(shape.wkb);
    return gs_path_next(&cursor, ring) && ring->type == GS_WKB_POLYGON &&
           ring->count <= MOST_EDGES + 1 && !gs_path_next(&cursor, &(gs_path){0}) &&
           gs_geometry_is_polygonal(shape);
}

static size_t plot_bytes(size_t corners) {
    return (sizeof(plot) + 2 * corners * sizeof(float) + UNIT_BYTES - 1) / UNIT_BYTES * UNIT_BYTES;
}

/* Edges of no length are left out. Returns twice the ring's area. */
static double write_corners(plot *made, gs_path ring) {
    float *xs = made->corners, ys[MOST_EDGES + 1];
    gs_xy middle = {made->x, made->y}, before = {0, 0};
    uint32_t count = 0;
    double area = 0;
    for (uint32_t i = 0; i < ring.count; i++) {
        gs_xy vertex = gs_path_vertex(ring, i), at = {vertex.x - middle.x, vertex.y - middle.y};
        xs[count] = (float)at.x;
        ys[count] = (float)at.y;
        count += !i || !gs_xy_equal(vertex, gs_path_vertex(ring, i - 1));
        area += before.x * at.y - before.y * at.x;
        before = at;
    }
    memcpy(xs + count, ys, count * sizeof *ys);
    /* Unused lanes read the padding. */
    memset(xs + 2 * count, 0, plot_bytes(count) - sizeof *made - 2 * count * sizeof *xs);
    made->edge_count = count - 1;
    return fabs(area);
}

static uint32_t name_of(size_t offset, size_t edges) {
    size_t floats = edges + 2 + (edges + LANES - 1) / LANES * LANES;
    size_t lines =
        (sizeof(plot) + floats * sizeof(float) + 2 * LINE_BYTES - UNIT_BYTES - 1) / LINE_BYTES;
    return (uint32_t)(offset / UNIT_BYTES << LINE_COUNT_BITS | lines);
}

/* There is room for it. Returns whether the ring is a plot's. */
static bool add_plot(gs_plots *plots, gs_path ring, gs_box box, uint32_t shape) {
    double width = box.max_x - box.min_x, height = box.max_y - box.min_y;
    GS_TRY(gs_box_in_range(box) && GS_MIN(width, height) > LEAST_SIDE_DEG);
    plot *made = (plot *)(plots->words.data + plots->words.size);
    *made = (plot){(float)(box.min_x + width / 2), (float)(box.min_y + height / 2), .shape = shape};
    made->reach = (float)GS_MAX(GS_MAX(box.max_x - made->x, made->x - box.min_x),
                                GS_MAX(box.max_y - made->y, made->y - box.min_y));
    GS_TRY(write_corners(made, ring) >= 2 * LEAST_FILLED * width * height);
    plots->words.size += plot_bytes(made->edge_count + 1);
    return true;
}

/* A plot takes fewer bytes than its WKB. */
static bool make_room(gs_plots *plots, const uint8_t *is_taken, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += is_taken[i] ? 0 : GS_MIN(plots->shapes[i].wkb.size, plot_bytes(MOST_EDGES + 1));
    plots->words.capacity = bytes;
    return (plots->words.data = gs_pages_new(bytes));
}

GS_INLINE const plot *plot_of(const gs_plots *plots, uint32_t name) {
    return (const plot *)(plots->words.data + (size_t)(name >> LINE_COUNT_BITS) * UNIT_BYTES);
}

/* Takes the plots that lie in piles out of the tree, and unmarks them. */
static bool give_up_piles(gs_plots *plots, uint8_t *is_taken, gs_box *boxes, uint32_t *names,
                          size_t count) {
    gs_buffer piled = {0};
    gs_box_tree_list_crowded(plots->tree, MOST_IN_PILE, &piled);
    for (size_t i = 0; i < piled.size / sizeof *names; i++)
        is_taken[plot_of(plots, ((const uint32_t *)piled.data)[i])->shape] = false;
    bool is_listed = !piled.failed, has_piles = piled.size;
    gs_buffer_free(&piled);
    if (!is_listed || !has_piles)
        return is_listed;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        boxes[kept] = boxes[i];
        names[kept] = names[i];
        kept += is_taken[plot_of(plots, names[i])->shape];
    }
    gs_box_tree_free(plots->tree);
    plots->tree = kept ? gs_box_tree_new(boxes, names, kept) : NULL;
    return !kept || plots->tree;
}

static bool add_plots(gs_plots *plots, uint8_t *is_taken, size_t count, gs_box *boxes,
                      uint32_t *names) {
    gs_buffer *words = &plots->words;
    size_t added = 0;
    for (size_t i = 0; i < count && words->size / UNIT_BYTES < MOST_UNITS; i++) {
        gs_path ring;
        if (is_taken[i] || !find_ring(plots->shapes[i], &ring))
            continue;
        GS_TRY(gs_buffer_room(words, plot_bytes(ring.count)));
        boxes[added] = gs_path_box(ring);
        names[added] = name_of(words->size, ring.count - 1);
        is_taken[i] = add_plot(plots, ring, boxes[added], (uint32_t)i);
        added += is_taken[i];
    }
    gs_buffer_repeat(words, 0, LANES * sizeof(float));
    return !words->failed && (!added || ((plots->tree = gs_box_tree_new(boxes, names, added)) &&
                                         give_up_piles(plots, is_taken, boxes, names, added)));
}

gs_plots *gs_plots_new(const gs_geometry *shapes, uint8_t *is_taken, size_t count) {
    gs_plots *plots = malloc(sizeof *plots);
    GS_TRY(plots);
    *plots = (gs_plots){.shapes = shapes};
    gs_box *boxes = calloc(count + 1, sizeof *boxes);
    uint32_t *names = calloc(count + 1, sizeof *names);
    bool is_made = boxes && names && make_room(plots, is_taken, count) &&
                   add_plots(plots, is_taken, count, boxes, names);
    free(boxes);
    free(names);
    if (!is_made)
        gs_plots_free(plots);
    return is_made ? plots : NULL;
}

void gs_plots_free(gs_plots *plots) {
    if (!plots)
        return;
    gs_buffer_free(&plots->words);
    gs_box_tree_free(plots->tree);
    free(plots);
}

size_t gs_plots_bytes(const gs_plots *plots) {
    return plots->words.size + (plots->tree ? gs_box_tree_bytes(plots->tree) : 0);
}

/* A verdict counts edges, in a byte for each of these. HOLDS goes by parity. */
enum { HOLDS = 1, CROSSES = 1 << 8, UNSURE = 1 << 16, CROSSINGS = UNSURE - CROSSES };

/* With no coordinate above `reach`, rounding moves a cross product by under 48 x 2^-24 x reach^2.
 * Where all those about the way's end are clear of that, rounding has also moved no edge across it,
 * so the parity among the floats is the true one. Lanes past the last edge count for nothing. */
GS_INLINE uint32_t test_roughly(const plot *ring, gs_way way) {
    float px = (float)(way.from.x - ring->x), py = (float)(way.from.y - ring->y);
    float qx = (float)(way.to.x - ring->x), qy = (float)(way.to.y - ring->y);
    float reach = GS_MAX(GS_MAX(fabsf(px), fabsf(py)), GS_MAX(fabsf(qx), fabsf(qy)));
    reach = GS_MAX(reach, ring->reach);
    const float bound = reach * reach * 0x1p-18F, run_x = qx - px, run_y = qy - py;
    const float *xs = ring->corners, *ys = xs + ring->edge_count + 1;
    uint32_t verdict = gs_way_wraps(way) * (uint32_t)UNSURE;
    for (int left = (int)ring->edge_count; left > 0; left -= LANES, xs += LANES, ys += LANES) {
#pragma GCC unroll 1
        for (int i = 0; i < LANES; i++) {
            float ax = xs[i] - qx, ay = ys[i] - qy, bx = xs[i + 1] - qx, by = ys[i + 1] - qy;
            float p = (xs[i] - px) * (ys[i + 1] - py) - (ys[i] - py) * (xs[i + 1] - px);
            float q = ax * by - ay * bx, a = run_x * ay - run_y * ax, b = run_x * by - run_y * bx;
            uint32_t parts = (p > 0) ^ (q > 0), crosses = parts & ((a > 0) ^ (b > 0));
            uint32_t is_east = ((ay > 0) ^ (by > 0)) & ((q > 0) ^ (by <= 0));
            uint32_t is_unsure = (fabsf(p) <= bound) | (fabsf(q) <= bound) |
                                 (parts & ((fabsf(a) <= bound) | (fabsf(b) <= bound)));
            verdict +=
                (is_east * HOLDS + crosses * CROSSES + is_unsure * UNSURE) & -(uint32_t)(i < left);
        }
    }
    return verdict;
}

static bool meets_ring(gs_geos *geos, gs_path ring, gs_way leg, bool *meets) {
    gs_box box = gs_box_around(leg.from, leg.to);
    for (uint32_t i = 1; !*meets && i < ring.count; i++) {
        gs_xy a = gs_path_vertex(ring, i - 1), b = gs_path_vertex(ring, i);
        GS_TRY(!gs_box_meets(gs_box_around(a, b), box) ||
               gs_edges_meet(geos, a, b, leg.from, leg.to, meets));
    }
    return true;
}

static bool test_exactly(gs_geos *geos, gs_geometry shape, gs_way way, uint32_t *verdict) {
    gs_path ring;
    find_ring(shape, &ring);
    bool crosses = false;
    if (gs_way_wraps(way)) {
        gs_way legs[2];
        gs_way_cut(way, legs);
        GS_TRY(meets_ring(geos, ring, legs[0], &crosses) &&
               meets_ring(geos, ring, legs[1], &crosses));
    } else {
        GS_TRY(gs_xy_equal(way.from, way.to) || meets_ring(geos, ring, way, &crosses));
    }
    unsigned ray = 0;
    if (gs_box_meets(gs_path_box(ring), gs_box_around(way.to, way.to)))
        for (uint32_t i = 1; i < ring.count; i++)
            ray = gs_ray_add(ray, gs_ray_test(geos, gs_path_vertex(ring, i - 1),
                                              gs_path_vertex(ring, i), way.to));
    *verdict = (ray ? HOLDS : 0) | (crosses ? CROSSES : 0);
    return !(ray & GS_RAY_FAILED);
}

GS_INLINE void fetch_plot(const gs_plots *plots, gs_box_meeting meeting) {
    for (size_t line = 0; line < (meeting.name & ((1U << LINE_COUNT_BITS) - 1)); line++)
        __builtin_prefetch((const char *)plot_of(plots, meeting.name) + LINE_BYTES * line, 0, 2);
}

/* Both lists have room for a hit for each meeting. */
GS_VECTORISED static bool test_all(const gs_plots *plots, gs_geos *geos, const gs_way *ways,
                                   const gs_box_meeting *meetings, size_t count, gs_buffer *crossed,
                                   gs_buffer *holding) {
    gs_hit *crossing = (gs_hit *)(crossed->data + crossed->size);
    gs_hit *holder = (gs_hit *)(holding->data + holding->size);
    for (size_t i = 0; i < GS_MIN(count, (size_t)PLOTS_AHEAD); i++)
        fetch_plot(plots, meetings[i]);
    for (size_t i = 0; i < count; i++) {
        fetch_plot(plots, meetings[GS_MIN(i + PLOTS_AHEAD, count - 1)]);
        const plot *ring = plot_of(plots, meetings[i].name);
        uint32_t verdict = test_roughly(ring, ways[meetings[i].way]);
        if (GS_UNLIKELY(verdict >= UNSURE))
            GS_TRY(test_exactly(geos, plots->shapes[ring->shape], ways[meetings[i].way], &verdict));
        const gs_hit hit = {meetings[i].way, ring->shape & INT32_MAX, false};
        *crossing = hit;
        *holder = hit;
        crossing += (verdict & CROSSINGS) != 0;
        holder += verdict & HOLDS;
    }
    crossed->size = (size_t)((char *)crossing - crossed->data);
    holding->size = (size_t)((char *)holder - holding->data);
    return true;
}

bool gs_plots_follow(const gs_plots *plots, gs_geos *geos, const gs_way *ways, size_t count,
                     gs_buffer *crossed, gs_buffer *holding, gs_error *error) {
    gs_buffer scratch = {0}, meetings = {0};
    bool is_done = true;
    for (size_t next = 0; is_done && plots->tree && next < count; meetings.size = 0) {
        size_t first_crossed = crossed->size, first_holding = holding->size;
        while (is_done && next < count && meetings.size < TESTED_AT_ONCE * sizeof(gs_box_meeting))
            is_done = gs_box_tree_search(plots->tree, ways, count, &next, &scratch, &meetings);
        size_t found = meetings.size / sizeof(gs_box_meeting);
        is_done = is_done && gs_buffer_room(crossed, found * sizeof(gs_hit)) &&
                  gs_buffer_room(holding, found * sizeof(gs_hit)) &&
                  (test_all(plots, geos, ways, (const gs_box_meeting *)meetings.data, found,
                            crossed, holding) ||
                   gs_geos_fail(geos, error));
        gs_hits_tidy(crossed, first_crossed);
        gs_hits_tidy(holding, first_holding);
    }
    gs_buffer_free(&scratch);
    gs_buffer_free(&meetings);
    return is_done;
}
