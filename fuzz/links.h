/* Makes a link as the engine would. */
#ifndef FUZZ_LINKS_H
#define FUZZ_LINKS_H

#include "fuzz.h"
#include "transport/link.h"

/* Completes a setup that has a link's URL, and perhaps options. NULL if that is refused. */
gs_link *fuzz_link_new(gs_link_setup *setup, const gs_link_ops **ops, gs_arena *arena);

#endif
