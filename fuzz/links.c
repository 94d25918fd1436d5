#include "links.h"

#include "base/module.h"
#include "transport/connection_state.h"

gs_link *fuzz_link_new(gs_link_setup *setup, const gs_link_ops **ops, gs_arena *arena) {
    static const atomic_bool never;
    static const gs_log silence;
    setup->format = setup->is_sink ? "json" : NULL;
    setup->lasting_name = "lasting";
    setup->log = &silence;
    setup->is_stopping = &never;
    const gs_link_kind *kind = gs_link_kind_for(setup->url);
    const gs_option_spec *tables[GS_LINK_OPTION_TABLES];
    gs_link_option_tables(kind, setup->is_sink, tables);
    gs_error error = {0};
    *ops = kind->ops ? kind->ops
                     : gs_module_load(kind->module, "gs_link_ops_get", "a link", NULL, &error);
    REQUIRE(*ops);
    bool is_sound = gs_link_options(kind, setup->url, arena, &setup->options, &error) &&
                    gs_options_check(setup->options, tables, GS_COUNT(tables), &error) &&
                    gs_link_setup_complete(kind, setup, arena, &error);
    gs_link *link = is_sound ? (*ops)->create(setup, &error) : NULL;
    if (link)
        link->setup = setup;
    else
        fuzz_require_cause(&error);
    return link;
}
