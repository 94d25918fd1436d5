/* The stored offsets that a Kafka source resumes from. This file stands in for the calls that would
 * ask a cluster, whose partitions all hold the same range of offsets. */
#include "fuzz.h"
#include "transport/kafka_module/consumer.h"

enum { PARTITIONS = 2, FIRST = 10, COMMITTED = 20, END = 50 };

static const char *topics[] = {"a", "boats"};

/* Whether the source has been told that an offset is out of range. */
static bool is_recovering;

rd_kafka_resp_err_t gs_kafka_count_partitions(gs_kafka_client *self, const char *name, int wait_ms,
                                              int *count) {
    (void)self, (void)name, (void)wait_ms;
    *count = PARTITIONS + 1; /* one has been added since the start */
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

gs_link_status gs_kafka_find_topic(gs_kafka_client *self, const char *name, int *partition_count,
                                   gs_error *error) {
    (void)self, (void)name, (void)error;
    *partition_count = PARTITIONS;
    return GS_LINK_OK;
}

void gs_kafka_condemn(gs_kafka_client *self, gs_link_status verdict, const char *what,
                      const char *why) {
    REQUIRE(*what && *why);
    self->verdict = verdict;
}

gs_link_status gs_kafka_verdict(const gs_kafka_client *self, gs_error *error) {
    (void)error;
    return self->verdict;
}

void gs_kafka_note_life(gs_kafka_client *self) {
    (void)self;
}

void gs_kafka_commit_soon(gs_kafka_consumer *self) {
    for (size_t i = 0; i < gs_kafka_partition_count(self); i++)
        REQUIRE(gs_kafka_partition_at(self, i)->safe >= GS_KAFKA_UNKNOWN);
}

bool gs_kafka_commit_now(gs_kafka_consumer *self) {
    gs_kafka_commit_soon(self);
    return true;
}

rd_kafka_resp_err_t rd_kafka_offsets_for_times(rd_kafka_t *rk,
                                               rd_kafka_topic_partition_list_t *offsets,
                                               int timeout_ms) {
    (void)rk, (void)timeout_ms;
    for (int i = 0; i < offsets->cnt; i++)
        offsets->elems[i].offset = offsets->elems[i].offset == RD_KAFKA_OFFSET_END ? END : FIRST;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* The group has an offset for each topic's first partition. */
rd_kafka_resp_err_t rd_kafka_committed(rd_kafka_t *rk, rd_kafka_topic_partition_list_t *partitions,
                                       int timeout_ms) {
    (void)rk, (void)timeout_ms;
    for (int i = 0; i < partitions->cnt; i++)
        partitions->elems[i].offset =
            partitions->elems[i].partition ? RD_KAFKA_OFFSET_INVALID : COMMITTED;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* To librdkafka, any other negative offset is an order, such as to start near the end. */
rd_kafka_resp_err_t rd_kafka_assign(rd_kafka_t *rk,
                                    const rd_kafka_topic_partition_list_t *partitions) {
    (void)rk;
    for (int i = 0; partitions && i < partitions->cnt; i++) {
        int64_t offset = partitions->elems[i].offset;
        REQUIRE(offset == RD_KAFKA_OFFSET_BEGINNING ||
                (is_recovering ? offset >= FIRST && offset <= END : offset >= 0));
    }
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* The bits of `share` are the partitions that a group gives to this member. */
static void start_fetching(gs_kafka_consumer *self, size_t share) {
    if (!self->group) {
        self->is_fetching = true;
        gs_kafka_refetch(self);
        gs_kafka_survey(self);
        return;
    }
    rd_kafka_topic_partition_list_t *given = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < GS_COUNT(topics) * PARTITIONS; i++)
        if (share >> i & 1)
            rd_kafka_topic_partition_list_add(given, topics[i / PARTITIONS], (int)(i % PARTITIONS));
    gs_kafka_on_rebalance(NULL, RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS, given, self);
    rd_kafka_topic_partition_list_destroy(given);
}

/* The mark that it then gives; empty if it refuses this one. */
static gs_buffer resume(gs_kafka_consumer self, size_t share, gs_text mark) {
    gs_link *link = &self.client.link;
    gs_buffer next = {0};
    gs_kafka_find_partitions(&self, mark);
    if (self.client.verdict == GS_LINK_OK) {
        is_recovering = false;
        start_fetching(&self, share);
        REQUIRE(gs_kafka_acknowledge(link, mark, NULL) == GS_LINK_OK);
        is_recovering = true;
        gs_kafka_recover_offsets(&self);
        REQUIRE(link->dropped <= FIRST * gs_kafka_partition_count(&self));
        gs_kafka_mark(link, &next);
    }
    gs_buffer_free(&self.partitions);
    return next;
}

/* Two bytes of choices, and a mark. The source's own mark then leads to itself. */
void fuzz_offsets(gs_text input, gs_arena *arena) {
    (void)arena;
    size_t way = fuzz_choose(&input, 4), share = fuzz_choose(&input, 16);
    gs_link_setup setup = {.shown = "kafka://",
                           .options = {&(gs_option){"start", .value = "latest"}, .count = way & 1},
                           .log = &(gs_log){0}};
    gs_kafka_consumer fresh = {{{.setup = &setup}, .topics = topics, GS_COUNT(topics)},
                               .group = way & 2 ? "g" : NULL};
    gs_buffer first = resume(fresh, share, input), second = {0};
    if (first.size)
        second = resume(fresh, share, gs_buffer_text(&first));
    fuzz_require_same(gs_buffer_text(&first), gs_buffer_text(&second));
    gs_buffer_free(&first);
    gs_buffer_free(&second);
}
