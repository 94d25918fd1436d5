#include "geo/route_index.h"

#include "geo/geodesic.h"
#include "geo/sites.h"

/* A route that is short is quicker to go through than to index. */
enum { LEAF_PLACES = 8, FEWEST_LEAVES = 4 };

typedef struct {
    gs_box box;
    double tube_m; /* how far a place may be from the run's chord; negative until it is needed */
} bound;

static gs_waypoint place_at(const gs_route *route, size_t i) {
    gs_waypoint place;
    memcpy(&place, route->places + i * route->stride, sizeof place);
    return place;
}

/* Longitudes count from the route's start, so that boxes stay small at 180 degrees. */
static gs_box box_of_place(const gs_route *route, size_t i) {
    gs_waypoint place = place_at(route, i);
    gs_xy at = {gs_route_wrap(place.x - place_at(route, 0).x), place.y};
    return gs_box_around(at, at);
}

/* Bounds lie in post-order: each leaf is followed by the runs that end with it, shortest first. */
static size_t bounds_before(size_t leaf) {
    return 2 * leaf - (size_t)__builtin_popcountll(leaf);
}

/* LEAF_PLACES << height places, up to but without number `end`. */
typedef struct {
    size_t end;
    int height;
} run;

static size_t length_of(run places) {
    return (size_t)LEAF_PLACES << places.height;
}

static bound *bound_of(const gs_route *route, run places) {
    return (bound *)route->bounds->data + bounds_before(places.end / LEAF_PLACES - 1) +
           places.height;
}

static void add_leaf(const gs_route *route, size_t leaf) {
    size_t end = (leaf + 1) * LEAF_PLACES;
    bound all = {box_of_place(route, end - 1), -1};
    for (size_t i = end - LEAF_PLACES; i < end - 1; i++)
        all.box = gs_box_union(all.box, box_of_place(route, i));
    gs_buffer_add(route->bounds, &all, sizeof all);
    for (int height = 0; height < __builtin_ctzll(leaf + 1) && !route->bounds->failed; height++) {
        run before = {end - length_of((run){end, height}), height};
        all.box = gs_box_union(all.box, bound_of(route, before)->box);
        gs_buffer_add(route->bounds, &all, sizeof all);
    }
}

static bool cover(const gs_route *route, size_t leaves) {
    size_t leaf = leaves;
    while (bounds_before(leaf) * sizeof(bound) > route->bounds->size)
        leaf--;
    for (; leaf < leaves && !route->bounds->failed; leaf++)
        add_leaf(route, leaf);
    return !route->bounds->failed;
}

static gs_site site_of(const gs_route *route, size_t i) {
    gs_waypoint place = place_at(route, i);
    return gs_site_at(gs_parallel_at(place.y), place.x);
}

static double off_chord_m(gs_site site, gs_site a, gs_site b) {
    double along = 0, whole = gs_site_chord_squared(&a, &b);
    for (int axis = 0; axis < 3; axis++)
        along += (site.at[axis] - a.at[axis]) * (b.at[axis] - a.at[axis]);
    double share = along > 0 ? GS_MIN(along / whole, 1.0) : 0;
    for (int axis = 0; axis < 3; axis++)
        a.at[axis] += share * (b.at[axis] - a.at[axis]);
    return sqrt(gs_site_chord_squared(&site, &a));
}

/* A half's chord shares one end with the whole's, and is furthest from that at its other end. */
static double tube_of(const gs_route *route, run places) {
    bound *own = bound_of(route, places);
    if (own->tube_m >= 0)
        return own->tube_m;
    size_t first = places.end - length_of(places), middle = places.end - length_of(places) / 2;
    gs_site a = site_of(route, first), b = site_of(route, places.end - 1);
    if (!places.height) {
        for (size_t i = first + 1; i < places.end - 1; i++)
            own->tube_m = fmax(own->tube_m, off_chord_m(site_of(route, i), a, b));
        return own->tube_m;
    }
    run earlier = {middle, places.height - 1}, later = {places.end, places.height - 1};
    return own->tube_m =
               fmax(tube_of(route, earlier) + off_chord_m(site_of(route, middle - 1), a, b),
                    tube_of(route, later) + off_chord_m(site_of(route, middle), a, b));
}

/* The place that the others must be near. */
typedef struct {
    size_t number;
    double limit_m;
    bool has_site; /* and the chord */
    gs_site site;
    double chord_m;
} centre;

/* No point of a chord is further from the centre than both ends. The margin is for rounding. */
static bool is_tube_near(const gs_route *route, centre *from, run places) {
    if (!from->has_site)
        *from = (centre){from->number, from->limit_m, true, site_of(route, from->number),
                         gs_geodesic_sure_chord_m(from->limit_m) * (1 - 1e-9) - 1e-6};
    gs_site a = site_of(route, places.end - length_of(places)), b = site_of(route, places.end - 1);
    double spare_m = from->chord_m - sqrt(fmax(gs_site_chord_squared(&from->site, &a),
                                               gs_site_chord_squared(&from->site, &b)));
    return spare_m >= 0 && tube_of(route, places) <= spare_m;
}

/* No geodesic is longer than the line that is straight in degrees. The margin is for rounding. */
static bool is_box_near(gs_box from, gs_box box, double limit_m) {
    gs_xy scale = gs_geodesic_most_scale(gs_box_union(from, box));
    double east = GS_MAX(box.max_x - from.min_x, from.min_x - box.min_x) * scale.x;
    double north = GS_MAX(box.max_y - from.min_y, from.min_y - box.min_y) * scale.y;
    return sqrt(east * east + north * north) * (1 + 1e-9) + 1e-6 <= limit_m;
}

/* How many places before `end`, which is that of a leaf, are known from one bound to be near. */
static size_t count_near(const gs_route *route, centre *from, size_t end) {
    gs_box at = box_of_place(route, from->number);
    for (run places = {end, __builtin_ctzll(end / LEAF_PLACES)}; places.height >= 0;
         places.height--)
        if (is_box_near(at, bound_of(route, places)->box, from->limit_m) ||
            is_tube_near(route, from, places))
            return length_of(places);
    return 0;
}

/* It goes back from the newest place, which is the likeliest to be too far. */
bool gs_route_stays_within(gs_geos *geos, gs_route route, size_t first, double limit_m,
                           bool *is_within, gs_error *error) {
    bool is_indexed = (route.count - first) / LEAF_PLACES >= FEWEST_LEAVES;
    GS_TRY(!is_indexed || cover(&route, route.count / LEAF_PLACES));
    centre from = {first, .limit_m = limit_m};
    *is_within = true;
    for (size_t end = route.count; *is_within && end > first + 1;) {
        size_t near = is_indexed && end % LEAF_PLACES == 0 && end < route.count
                          ? count_near(&route, &from, end)
                          : 0;
        end -= GS_MAX(near, (size_t)1);
        GS_TRY(near || gs_route_is_within(geos, place_at(&route, first), place_at(&route, end),
                                          limit_m, is_within, error));
    }
    return true;
}
