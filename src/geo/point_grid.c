#include "geo/point_grid.h"

#include "base/hash.h"
#include "base/pages.h"
#include "geo/geodesic.h"

#include <stdlib.h>

/* A cube is so many distances wide: wider ones mean fewer to look in, but more points in each. */
enum { CUBE_WIDTH = 4, FIRST_BUCKET_BITS = 6, FIRST_CAPACITY = 3, ALLOCATION_BYTES = 16 };

#define NOWHERE UINT32_MAX
#define CM_PER_M 100.0
#define ROUNDING_CM 2.0 /* of a chord: each end moves by up to half a centimetre on three axes */

typedef struct {
    gs_geocentric at;
    uint32_t number;
} point;

struct gs_grid_bucket {
    point *points;
    uint32_t count, capacity;
};

typedef struct {
    uint32_t bucket, slot;
} place;

gs_geocentric gs_geocentric_of(double lon, double lat) {
    double sine = sin(lat * GS_RADIANS_PER_DEG), turn = lon * GS_RADIANS_PER_DEG;
    double normal =
        CM_PER_M * GS_EQUATOR_RADIUS_M / sqrt(1 - GS_ECCENTRICITY_SQUARED * sine * sine);
    double axial = normal * cos(lat * GS_RADIANS_PER_DEG);
    return (gs_geocentric){{(int32_t)lrint(axial * cos(turn)), (int32_t)lrint(axial * sin(turn)),
                            (int32_t)lrint(normal * (1 - GS_ECCENTRICITY_SQUARED) * sine)}};
}

/* No geodesic is shorter than its chord. */
void gs_point_grid_init(gs_point_grid *grid, double distance_m) {
    double reach_cm = CM_PER_M * GS_MIN(distance_m, 2 * GS_EQUATOR_RADIUS_M) + ROUNDING_CM;
    *grid = (gs_point_grid){reach_cm, CM_PER_M * gs_geodesic_sure_chord_m(distance_m) - ROUNDING_CM,
                            .cubes_per_cm = 1 / (CUBE_WIDTH * reach_cm)};
}

static size_t bucket_count(const gs_point_grid *grid) {
    return grid->buckets ? (size_t)1 << grid->bucket_bits : 0;
}

static void free_buckets(const gs_point_grid *grid) {
    for (size_t i = 0; i < bucket_count(grid); i++)
        free(grid->buckets[i].points);
    free(grid->buckets);
}

void gs_point_grid_free(gs_point_grid *grid) {
    free_buckets(grid);
    grid->buckets = NULL;
    gs_buffer_free(&grid->places);
}

size_t gs_point_grid_bytes(const gs_point_grid *grid) {
    return grid->places.capacity + bucket_count(grid) * sizeof(gs_grid_bucket) + grid->list_bytes;
}

/* The offset makes every coordinate positive, so that converting rounds down. */
static uint64_t cube_along(const gs_point_grid *grid, double centimetres) {
    return (uint64_t)(int64_t)((centimetres + 0x1p31) * grid->cubes_per_cm);
}

static uint32_t bucket_at(const gs_point_grid *grid, uint64_t x, uint64_t y, uint64_t z) {
    return (uint32_t)(gs_hash_mix((x << 42) + (y << 21) + z) >> (64 - grid->bucket_bits));
}

static uint32_t bucket_of(const gs_point_grid *grid, gs_geocentric at) {
    return bucket_at(grid, cube_along(grid, at.axes[0]), cube_along(grid, at.axes[1]),
                     cube_along(grid, at.axes[2]));
}

static place *places_of(const gs_point_grid *grid) {
    return (place *)grid->places.data;
}

static size_t list_bytes(uint32_t capacity) {
    return capacity ? capacity * sizeof(point) + ALLOCATION_BYTES : 0;
}

/* The capacity is not 0. */
static bool resize(gs_point_grid *grid, gs_grid_bucket *bucket, uint32_t capacity) {
    point *points = reallocarray(bucket->points, capacity, sizeof *points);
    GS_TRY(points);
    grid->list_bytes += list_bytes(capacity) - list_bytes(bucket->capacity);
    *bucket = (gs_grid_bucket){points, bucket->count, capacity};
    return true;
}

static bool insert(gs_point_grid *grid, point added) {
    uint32_t number = bucket_of(grid, added.at);
    gs_grid_bucket *bucket = &grid->buckets[number];
    GS_TRY(bucket->count < bucket->capacity ||
           resize(grid, bucket, GS_MAX(2 * bucket->capacity, (uint32_t)FIRST_CAPACITY)));
    places_of(grid)[added.number] = (place){number, bucket->count};
    bucket->points[bucket->count++] = added;
    return true;
}

static bool grow(gs_point_grid *grid) {
    const gs_point_grid old = *grid;
    int bits = old.buckets ? old.bucket_bits + 1 : FIRST_BUCKET_BITS;
    gs_grid_bucket *buckets = bits < 31 ? gs_pages_new(sizeof *buckets << bits) : NULL;
    GS_TRY(buckets);
    memset(buckets, 0, sizeof *buckets << bits);
    grid->buckets = buckets;
    grid->bucket_bits = bits;
    grid->list_bytes = 0;
    bool is_done = true;
    for (size_t i = 0; i < bucket_count(&old); i++)
        for (uint32_t slot = 0; is_done && slot < old.buckets[i].count; slot++)
            is_done = insert(grid, old.buckets[i].points[slot]);
    free_buckets(&old);
    return is_done;
}

static bool has(const gs_point_grid *grid, uint32_t number) {
    return number < grid->places.size / sizeof(place) && places_of(grid)[number].bucket != NOWHERE;
}

/* A crowd may pass through every bucket in turn, so room is given back as it leaves. */
void gs_point_grid_remove(gs_point_grid *grid, uint32_t number) {
    if (!has(grid, number))
        return;
    place gone = places_of(grid)[number];
    gs_grid_bucket *bucket = &grid->buckets[gone.bucket];
    point last = bucket->points[--bucket->count];
    bucket->points[gone.slot] = last;
    places_of(grid)[last.number] = gone;
    places_of(grid)[number].bucket = NOWHERE;
    grid->count--;
    if (bucket->capacity > FIRST_CAPACITY && 4 * bucket->count < bucket->capacity)
        (void)resize(grid, bucket, bucket->capacity / 2);
}

bool gs_point_grid_put(gs_point_grid *grid, uint32_t number, gs_geocentric at) {
    if (has(grid, number) && places_of(grid)[number].bucket == bucket_of(grid, at)) {
        place own = places_of(grid)[number];
        grid->buckets[own.bucket].points[own.slot].at = at;
        return true;
    }
    gs_point_grid_remove(grid, number);
    size_t size = (number + (size_t)1) * sizeof(place);
    if (size > grid->places.size)
        gs_buffer_repeat(&grid->places, (char)-1, size - grid->places.size);
    GS_TRY(!grid->places.failed && (grid->count < bucket_count(grid) || grow(grid)) &&
           insert(grid, (point){at, number}));
    grid->count++;
    return true;
}

/* Cubes may share a bucket. */
static void add_bucket(const gs_point_grid *grid, gs_grid_search *search, uint32_t bucket) {
    bool is_new = true;
    for (uint32_t i = 0; i < search->count; i++)
        is_new &= search->buckets[i] != bucket;
    search->buckets[search->count] = bucket;
    search->count += is_new;
    __builtin_prefetch(&grid->buckets[bucket]);
}

void gs_point_grid_aim(const gs_point_grid *grid, gs_geocentric at, gs_grid_search *search) {
    *search = (gs_grid_search){at, .bucket_bits = grid->bucket_bits};
    if (!grid->buckets)
        return;
    uint64_t low[3], high[3];
    for (int axis = 0; axis < 3; axis++) {
        low[axis] = cube_along(grid, at.axes[axis] - grid->reach_cm);
        high[axis] = cube_along(grid, at.axes[axis] + grid->reach_cm);
    }
    for (uint64_t x = low[0]; x <= high[0]; x++)
        for (uint64_t y = low[1]; y <= high[1]; y++)
            for (uint64_t z = low[2]; z <= high[2]; z++)
                add_bucket(grid, search, bucket_at(grid, x, y, z));
}

void gs_point_grid_fetch(const gs_point_grid *grid, const gs_grid_search *search) {
    for (uint32_t i = 0; i < search->count; i++) {
        const gs_grid_bucket *bucket = &grid->buckets[search->buckets[i]];
        if (!bucket->count)
            continue;
        __builtin_prefetch(bucket->points);
        __builtin_prefetch(bucket->points + bucket->count / 2);
        __builtin_prefetch(bucket->points + bucket->count - 1);
    }
}

void gs_point_grid_search(const gs_point_grid *grid, gs_grid_search *search, gs_buffer *found) {
    if (search->bucket_bits != grid->bucket_bits)
        gs_point_grid_aim(grid, search->at, search);
    const double reach = grid->reach_cm * grid->reach_cm,
                 sure = grid->sure_cm * fabs(grid->sure_cm);
    const gs_geocentric at = search->at;
    for (uint32_t i = 0; i < search->count; i++) {
        const gs_grid_bucket bucket = grid->buckets[search->buckets[i]];
        gs_nearby *out = (gs_nearby *)gs_buffer_room(found, bucket.count * sizeof *out);
        size_t kept = 0;
        for (uint32_t slot = 0; out && slot < bucket.count; slot++) {
            const point *one = &bucket.points[slot];
            double x = one->at.axes[0] - at.axes[0], y = one->at.axes[1] - at.axes[1],
                   z = one->at.axes[2] - at.axes[2], square = x * x + y * y + z * z;
            out[kept] = (gs_nearby){one->number & INT32_MAX, square <= sure};
            kept += square <= reach;
        }
        found->size += kept * sizeof *out;
    }
}
