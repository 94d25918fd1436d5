/* Shortest paths between two points on WGS84. Private to this folder.
 *
 * Positions are in degrees and may be out of range by a rounding error. A function fails only if
 * PROJ is needed and cannot be loaded. */
#ifndef GS_GEO_GEODESIC_H
#define GS_GEO_GEODESIC_H

#include "geo/geos_context.h"

#include <math.h>

#define GS_RADIANS_PER_DEG (M_PI / 180)
#define GS_EQUATOR_RADIUS_M 6378137.0
#define GS_FLATTENING (1 / 298.257223563)
#define GS_ECCENTRICITY_SQUARED (GS_FLATTENING * (2 - GS_FLATTENING))
/* A degree of latitude is shortest at the equator and longest at a pole. */
#define GS_SHORTEST_DEGREE_M \
    (GS_EQUATOR_RADIUS_M * (1 - GS_ECCENTRICITY_SQUARED) * GS_RADIANS_PER_DEG)
#define GS_LONGEST_DEGREE_M (GS_EQUATOR_RADIUS_M / (1 - GS_FLATTENING) * GS_RADIANS_PER_DEG)

/* Points whose chord is no longer than this are within the distance, since no geodesic bends more
 * than a meridian does at the equator. */
static inline double gs_geodesic_sure_chord_m(double distance_m) {
    const double least_radius_m = GS_EQUATOR_RADIUS_M * (1 - GS_ECCENTRICITY_SQUARED);
    return 2 * least_radius_m * sin(GS_MIN(distance_m / least_radius_m, 1.0) / 2);
}

void gs_geodesic_free(gs_geodesic *geodesic);

/* The metres in a degree of longitude (x) and of latitude (y). */
gs_xy gs_geodesic_scale(double lat);
/* Per axis, the least and the most that a degree measures within the box. */
gs_xy gs_geodesic_least_scale(gs_box box);
gs_xy gs_geodesic_most_scale(gs_box box);
/* No point of the box is further than this from its middle. */
double gs_geodesic_box_radius_m(gs_box box);

typedef struct {
    double length_m;
    /* At each end, the metres east and north of a step of that length away from the other end. */
    gs_xy beyond[2];
} gs_span;

bool gs_geodesic_span(gs_geos *geos, gs_xy from, gs_xy to, gs_span *span, gs_error *error);
/* Whether the span is over `limit_m`; quicker than measuring it. */
bool gs_geodesic_exceeds(gs_geos *geos, gs_xy from, gs_xy to, double limit_m, bool *exceeds,
                         gs_error *error);

/* Karney's solutions, from PROJ. Azimuths are in degrees clockwise from north. */
bool gs_geodesic_inverse(gs_geos *geos, gs_xy from, gs_xy to, double *length_m, double azimuths[2],
                         gs_error *error);
bool gs_geodesic_direct(gs_geos *geos, gs_xy from, double azimuth, double length_m, gs_xy *to,
                        gs_error *error);

#endif
