/* A Kafka source. It keeps each partition's offset itself, and tells librdkafka where to fetch from
 * after every change, so that neither a pause nor a rebalance can skip or repeat a message. */
#ifndef GS_KAFKA_CONSUMER_H
#define GS_KAFKA_CONSUMER_H

#include "transport/kafka_module/client.h"

enum { GS_KAFKA_UNKNOWN = -1 };

typedef struct {
    const char *topic; /* one of the client's */
    int32_t number;
    /* Offsets, each of which may be unknown. */
    int64_t next;      /* to read */
    int64_t start;     /* what `start` meant at first */
    int64_t gained_at; /* `next` when it was assigned: an older mark is of an earlier turn */
    int64_t safe, committed;
    bool is_assigned, is_announced;
} gs_kafka_partition;

typedef struct {
    gs_kafka_client client;
    const char *group; /* may be NULL */
    gs_buffer partitions;
    rd_kafka_queue_t *messages, *commits;
    bool is_fetching;           /* false within a rebalance */
    bool is_paused, has_paused; /* as wanted, and as librdkafka was told */
    bool is_committing, is_leaving, is_out_of_range;
    rd_kafka_resp_err_t latest_error; /* that was warned of */
    int64_t received_us, committed_us, surveyed_us;
    size_t unprompted_count, unprompted_bytes; /* taken since the fetchers were last woken */
    bool is_busy;
} gs_kafka_consumer;

static inline size_t gs_kafka_partition_count(const gs_kafka_consumer *self) {
    return self->partitions.size / sizeof(gs_kafka_partition);
}

static inline gs_kafka_partition *gs_kafka_partition_at(const gs_kafka_consumer *self, size_t i) {
    return (gs_kafka_partition *)self->partitions.data + i;
}

/* NULL if it is not known. Adding partitions moves them all. */
gs_kafka_partition *gs_kafka_partition_find(gs_kafka_consumer *self, gs_text topic, int32_t number);

/* Failures of all these become the client's verdict. */

/* Lists the topics' partitions, and takes their offsets from the mark. */
void gs_kafka_find_partitions(gs_kafka_consumer *self, gs_text mark);
/* Without a group: takes on the partitions that have been added. */
void gs_kafka_survey(gs_kafka_consumer *self);
/* Fetches the assigned partitions from their next offsets, or holds them if `is_paused`. */
void gs_kafka_refetch(gs_kafka_consumer *self);
/* After an offset turned out to lie outside its partition. */
void gs_kafka_recover_offsets(gs_kafka_consumer *self);
void gs_kafka_on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t change,
                           rd_kafka_topic_partition_list_t *list, void *consumer);
/* Commits the safe offsets, now and then, without waiting. */
void gs_kafka_commit_soon(gs_kafka_consumer *self);
/* Commits them now, and waits a while for the answer. False if some remain. */
bool gs_kafka_commit_now(gs_kafka_consumer *self);

#endif
