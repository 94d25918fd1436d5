/* Whether all the later places of a growing route are near an earlier one, in about logarithmic
 * time. Aligned runs of 8, 16, 32, ... places have two bounds, and a run is passed over if all of
 * either is near: a box, which suits a cloud, and a tube about its chord, which suits a curve. */
#ifndef GS_GEO_ROUTE_INDEX_H
#define GS_GEO_ROUTE_INDEX_H

#include "geo/route.h"

typedef struct {
    const char *places; /* each begins with a gs_waypoint */
    size_t stride, count;
    gs_buffer *bounds; /* to be emptied whenever places change other than by being added */
} gs_route;

/* Whether each place after number `first` is within `limit_m` of it, by gs_route_is_within(). */
bool gs_route_stays_within(gs_geos *geos, gs_route route, size_t first, double limit_m,
                           bool *is_within, gs_error *error);

#endif
