/* libFuzzer's entry points, and what all targets need.
 *
 *   FUZZ_TARGET=csv fuzz [libFuzzer's arguments]
 *   FUZZ_TARGET=checkpoint FUZZ_SEEDS=FOLDER fuzz    writes that target's seeds */
#include "fuzz.h"

#include "base/durable.h"
#include "base/hash.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MEMORY_BYTES = 64 << 20, CHUNK_BYTES = 32 << 10, READ_BYTES = 4096, SHOWN_BYTES = 2000 };

static const struct {
    const char *name;
    fuzz_target *run;
    void (*write_seeds)(const char *folder);
} targets[] = {
    {"sql", .run = fuzz_sql},
    {"query", .run = fuzz_query},
    {"geos", .run = fuzz_geos},
    {"proj", .run = fuzz_proj},
    {"csv", .run = fuzz_csv},
    {"json", .run = fuzz_json},
    {"nmea", .run = fuzz_nmea},
    {"msgpack", .run = fuzz_msgpack},
    {"protobuf", .run = fuzz_protobuf},
    {"compressed", .run = fuzz_compressed},
    {"layer", .run = fuzz_layer},
    {"shapefile", .run = fuzz_shapefile},
    {"imports", .run = fuzz_imports},
    {"sqlite", .run = fuzz_sqlite},
    {"arrow", .run = fuzz_arrow},
    {"number", .run = fuzz_number},
    {"time", .run = fuzz_time},
    {"json_text", .run = fuzz_json_text},
    {"geometry", .run = fuzz_geometry},
    {"url", .run = fuzz_url},
    {"events", .run = fuzz_events},
    {"chunks", .run = fuzz_chunks},
    {"peer", .run = fuzz_peer},
    {"message", .run = fuzz_message},
    {"listener", .run = fuzz_listener},
    {"offsets", .run = fuzz_offsets},
    {"checkpoint", fuzz_checkpoint, fuzz_seed_checkpoint},
    {"partial", fuzz_partial, fuzz_seed_partial},
    {"resume", .run = fuzz_resume},
    {"request", .run = fuzz_request},
    {"store", .run = fuzz_store},
    {"confined", .run = fuzz_confined},
};

static fuzz_target *chosen;
static bool is_state;

void fuzz_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

static void show(const char *title, gs_text text) {
    fprintf(stderr, "%s:\n%.*s\n", title, (int)GS_MIN(text.size, SHOWN_BYTES),
            text.size ? text.data : "");
}

void fuzz_require_same(gs_text expected, gs_text actual) {
    if (gs_text_equal(expected, actual))
        return;
    show("expected", expected);
    show("actual", actual);
    REQUIRE(gs_text_equal(expected, actual));
}

void fuzz_require_cause(const gs_error *error) {
    REQUIRE(error->code != GS_ERROR_NONE && error->message[0]);
    REQUIRE(!gs_text_ends_with(gs_text_of(error->message), "out of memory"));
}

size_t fuzz_choose(gs_text *input, size_t count) {
    GS_TRY(input->size);
    input->size--;
    return (uint8_t)*input->data++ % count;
}

const char *fuzz_take_line(gs_text *input, gs_arena *arena) {
    const char *line = gs_arena_string(arena, fuzz_take_until(input, "\n"));
    REQUIRE(line);
    return line;
}

bool fuzz_has(gs_text text, const char *part) {
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

bool fuzz_may_name_a_grid(gs_text text) {
    static const char *const signs[] = {"grids", "init=", "file="};
    for (; text.size; fuzz_take(&text, 1))
        for (size_t i = 0; i < GS_COUNT(signs); i++)
            if (gs_text_is((gs_text){text.data, GS_MIN(text.size, strlen(signs[i]))}, signs[i]))
                return true;
    return false;
}

uint64_t fuzz_odd_word(uint64_t choice) {
    static const uint64_t odd[] = {0,
                                   1,
                                   100,
                                   UINT32_MAX,
                                   UINT64_MAX,
                                   INT64_MAX,
                                   INT64_MIN,
                                   UINT64_C(1) << 56, /* as a time, 2000 years on */
                                   UINT64_C(0x7ff8) << 48,
                                   UINT64_C(0x7fef) << 48 /* NaN, and a huge double */};
    return odd[choice % GS_COUNT(odd)];
}

gs_text fuzz_with_checksum(gs_text body, gs_arena *arena) {
    uint64_t checksum = gs_hash_text(body);
    char *whole = GS_ARRAY(arena, char, body.size + sizeof checksum);
    REQUIRE(whole);
    memcpy(whole, body.data, body.size);
    memcpy(whole + body.size, &checksum, sizeof checksum);
    return (gs_text){whole, body.size + sizeof checksum};
}

gs_text fuzz_take(gs_text *input, size_t size) {
    gs_text piece = {input->data, GS_MIN(size, input->size)};
    *input = (gs_text){input->data + piece.size, input->size - piece.size};
    return piece;
}

gs_text fuzz_take_until(gs_text *input, const char *separator) {
    const char *end = memmem(input->data, input->size, separator, strlen(separator));
    gs_text piece = fuzz_take(input, end ? (size_t)(end - input->data) : SIZE_MAX);
    fuzz_take(input, strlen(separator));
    return piece;
}

void fuzz_write_file(const char *path, gs_text bytes) {
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(file >= 0 && write(file, bytes.data, bytes.size) == (ssize_t)bytes.size);
    close(file);
}

void fuzz_read_file(const char *path, gs_buffer *bytes) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    for (ssize_t size = 1; size; bytes->size += (size_t)size) {
        char *room = gs_buffer_room(bytes, READ_BYTES);
        REQUIRE(room && (size = read(file, room, READ_BYTES)) >= 0);
    }
    close(file);
}

void fuzz_folder_read(const char *path, gs_buffer *files) {
    DIR *folder = opendir(path);
    REQUIRE(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        gs_buffer bytes = {0};
        if (entry->d_name[0] != '.' && gs_durable_read(dirfd(folder), entry->d_name, &bytes)) {
            gs_save_text(files, gs_text_of(entry->d_name));
            gs_save_text(files, gs_buffer_text(&bytes));
        }
        gs_buffer_free(&bytes);
    }
    closedir(folder);
}

void fuzz_folder_write(const char *path, gs_text files) {
    mkdir(path, 0700);
    DIR *folder = opendir(path);
    REQUIRE(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
    for (gs_cursor in = {.rest = files}; in.rest.size;) {
        char file[PATH_MAX];
        gs_text name = gs_load_text(&in);
        snprintf(file, sizeof file, "%s/%.*s", path, (int)name.size, name.data);
        fuzz_write_file(file, gs_load_text(&in));
    }
}

void fuzz_require_json_lines(gs_text text) {
    gs_json_checker *checker = gs_json_checker_new();
    REQUIRE(checker);
    while (text.size)
        REQUIRE(!gs_json_check(checker, fuzz_take_until(&text, "\n")));
    gs_json_checker_free(checker);
}

static void check_message(void *user, gs_log_level level, const char *message) {
    (void)user, (void)level;
    REQUIRE(strlen(message) > 0);
}

void fuzz_session_init(gs_session *session) {
    gs_session_init(session);
    session->settings.threads = 1;
    session->settings.memory_bytes = MEMORY_BYTES;
    session->settings.log.write = check_message;
    session->settings.chunk_bytes = CHUNK_BYTES;
    session->output = FUZZ_OUTPUT;
    unlink(FUZZ_OUTPUT);
}

bool fuzz_session_run(gs_session *session, gs_request_to_run request) {
    if (gs_session_run(session, request))
        return true;
    fuzz_require_cause(&session->error);
    REQUIRE(strlen(gs_session_message(session)) > 0);
    return false;
}

#pragma GCC visibility push(default)

/* Nothing here need outlast a crash, and waiting for the disk would take most of the time. */
int fsync(int fd) {
    (void)fd;
    return 0;
}

int fdatasync(int fildes) {
    return fsync(fildes);
}

int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *count, char ***words) {
    (void)count, (void)words;
    const char *name = getenv("FUZZ_TARGET"), *seeds = getenv("FUZZ_SEEDS");
    for (size_t i = 0; name && i < GS_COUNT(targets); i++) {
        if (strcmp(name, targets[i].name) != 0)
            continue;
        chosen = targets[i].run;
        is_state = targets[i].write_seeds;
        if (!seeds)
            return 0;
        REQUIRE(is_state);
        targets[i].write_seeds(seeds);
        exit(0);
    }
    fuzz_fail(__FILE__, __LINE__, "FUZZ_TARGET names a target");
}

static bool has_mutated;

/* A state is mostly words, and is refused at once if its size changes. */
static void change_word(uint8_t *state, size_t size, uint64_t random) {
    size_t at = random % (size - sizeof random + 1);
    random = gs_hash_mix(random);
    at -= random & 3 ? at % sizeof random : 0;
    memcpy(state + at, &(uint64_t){fuzz_odd_word(random >> 2)}, sizeof random);
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    enum { CHOICES = 2 };
    has_mutated = true;
    if (!is_state || size < CHOICES + sizeof(uint64_t) || seed % 4 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    change_word(data + CHOICES, size - CHOICES, gs_hash_mix(seed));
    return size;
}

/* libFuzzer keeps only inputs that cover something new. Without coverage, each seed gets a counter
 * of its own and no mutant gets any, so what is tried depends on nothing but the seeds. */
static void keep_if_seed(gs_text input) {
#ifndef FUZZ_GUIDED
    __attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t counters[1 << 13];
    counters[gs_hash_text(input) % sizeof counters] = !has_mutated;
#endif
    (void)input, (void)has_mutated;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gs_text input = {(const char *)data, size};
    gs_arena arena = {0};
    keep_if_seed(input);
    chosen(input, &arena);
    gs_arena_free(&arena);
    return 0;
}

#pragma GCC visibility pop
