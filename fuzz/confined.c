/* The paths, patterns, addresses and coordinate systems that a confined script may name. All files
 * on either side of its root lie in a folder of the target's own, which no input can climb out of.
 */
#include "base/confinement.h"
#include "fuzz.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define YARD "yard/1/2/3"
#define ROOT YARD "/root"
#define PUBLIC "public"

enum { MOST_CLIMBS = 4 };

static void plant(void) {
    static const char *const folders[] = {"yard", "yard/1",      "yard/1/2", YARD,
                                          ROOT,   ROOT "/state", ROOT "/d",  YARD "/root2"};
    static const char *const private[] = {YARD "/a", YARD "/root2/a", ROOT "/state/a", ROOT "/job"};
    /* None leads to a place above the root's own depth. */
    static const char *const links[][2] = {{"..", ROOT "/d/up"},      {"../root2", ROOT "/out"},
                                           {"d/a", ROOT "/in"},       {"loop", ROOT "/loop"},
                                           {"../state", ROOT "/d/s"}, {"root", YARD "/back"}};
    for (size_t i = 0; i < GS_COUNT(folders); i++)
        mkdir(folders[i], 0700);
    for (size_t i = 0; i < GS_COUNT(private); i++)
        fuzz_write_file(private[i], gs_text_of("private"));
    fuzz_write_file(ROOT "/a", gs_text_of(PUBLIC));
    fuzz_write_file(ROOT "/d/a", gs_text_of(PUBLIC));
    for (size_t i = 0; i < GS_COUNT(links); i++) {
        unlink(links[i][1]);
        REQUIRE(symlink(links[i][0], links[i][1]) == 0);
    }
}

static bool stays_in_the_yard(gs_text path) {
    for (int climbs = 0; climbs < MOST_CLIMBS; climbs++)
        fuzz_take_until(&path, "..");
    return !fuzz_has(path, "..");
}

/* What opens is public. What is allowed opens, if it is a file to the kernel. */
static void try_path(const gs_confinement *confinement, const char *path) {
    gs_error error = {0};
    struct stat status;
    char content[16];
    bool is_allowed = gs_confinement_allows_path(confinement, path, &error);
    int file = gs_confined_open(confinement, path, O_RDONLY);
    if (!is_allowed)
        fuzz_require_cause(&error);
    if (file < 0) {
        REQUIRE(!is_allowed || stat(path, &status) != 0);
        return;
    }
    ssize_t size = read(file, content, sizeof content);
    REQUIRE(is_allowed && (size < 0 || gs_text_is((gs_text){content, (size_t)size}, PUBLIC)));
    close(file);
}

static void try_names(const gs_confinement *confinement, const char *name) {
    gs_error error = {0};
    if (gs_confinement_allows_endpoint(confinement, gs_text_of(name), &error))
        REQUIRE(strcasestr(name, "a.invalid") || strstr(name, "[::1]:"));
    else
        fuzz_require_cause(&error);
    gs_error_clear(&error);
    if (gs_confinement_allows_crs(confinement, name, &error))
        REQUIRE(!strstr(name, "+init=") && !strstr(name, "+file=") && !strstr(name, "+grids="));
    else
        fuzz_require_cause(&error);
}

void fuzz_confined(gs_text input, gs_arena *arena) {
    static const char *const allowed[] = {"a.invalid:1883", "[::1]:80"};
    static bool is_planted;
    if (!is_planted)
        plant();
    is_planted = true;
    gs_confinement_rules rules = {ROOT, allowed, GS_COUNT(allowed), ROOT "/state", ROOT "/job"};
    const gs_confinement *confinement = gs_confinement_new(rules, arena, &(gs_error){0});
    const char *name = fuzz_take_line(&input, arena);
    REQUIRE(confinement);
    try_names(confinement, name);
    if (!stays_in_the_yard(gs_text_of(name)))
        return;
    const char *path = gs_arena_printf(arena, "%s/%s", gs_confinement_root(confinement), name);
    REQUIRE(path);
    try_path(confinement, path);
    gs_paths matches;
    if (gs_confined_glob(confinement, path, arena, &matches))
        for (size_t i = 0; i < matches.count; i++)
            try_path(confinement, matches.items[i]);
}
