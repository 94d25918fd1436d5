/* Steps into checked JSON that do not look for the end of what they enter, so that a path reads its
 * text once, however many steps it has. `rest` begins with a value, and may go on beyond it. */
#ifndef GS_BASE_JSON_PATH_H
#define GS_BASE_JSON_PATH_H

#include "base/text.h"

/* Each moves `rest` on to the value that gs_json_member() or gs_json_element() would give. */
bool gs_json_seek_member(gs_text *rest, gs_text name);
bool gs_json_seek_element(gs_text *rest, int64_t index);
/* The value at which one of those has left it. */
gs_text gs_json_first(gs_text rest);

#endif
