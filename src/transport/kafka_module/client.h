/* What Kafka's source and sink share: a librdkafka handle, its settings and its errors.
 *
 * librdkafka finds brokers again by itself, which keeps a producer's sequence numbers and a
 * consumer's place in its group. So an outage is reported from here, and is no GS_LINK_LOST. Its
 * callbacks run within the link's own calls. */
#ifndef GS_KAFKA_CLIENT_H
#define GS_KAFKA_CLIENT_H

#include "base/arena.h"
#include "transport/link.h"

#include <librdkafka/rdkafka.h>

extern const gs_link_kind gs_kafka_link;

/* The first member of a source and of a sink. */
typedef struct {
    gs_link link;
    gs_arena arena;
    const char **topics; /* of the URL */
    size_t topic_count;
    rd_kafka_t *handle;
    bool is_started;             /* a broker has answered */
    _Atomic int64_t answered_us; /* when one last did; librdkafka's own threads write it */
    int64_t probed_us;
    int64_t down_since_us;  /* 0 while brokers can be reached */
    char trouble[512];      /* the latest that librdkafka has told of */
    gs_link_status verdict; /* of a callback, with its cause */
    gs_error cause;
    /* Of a broker that a confined script may not reach. librdkafka's own threads write it, once. */
    gs_error refusal;
    atomic_bool is_refusing, has_refused;
} gs_kafka_client;

/* Makes a zeroed source or sink of this size, and reads the URL's topics. */
gs_kafka_client *gs_kafka_new(size_t size, const gs_link_setup *setup, gs_error *error);
void gs_kafka_free(gs_kafka_client *self);

/* `settings` are names and values, up to a NULL name. One with a NULL value is left out. It takes
 * `conf` in any case. */
gs_link_status gs_kafka_open(gs_kafka_client *self, rd_kafka_conf_t *conf,
                             const char *const *settings, gs_error *error);
/* Waits for a broker and for the topic, and gives its number of partitions. */
gs_link_status gs_kafka_find_topic(gs_kafka_client *self, const char *name, int *partition_count,
                                   gs_error *error);
/* One try at the same. */
rd_kafka_resp_err_t gs_kafka_count_partitions(gs_kafka_client *self, const char *name, int wait_ms,
                                              int *count);

/* The topic's max.message.bytes; 0 if the broker does not tell, as for want of the right. */
int64_t gs_kafka_batch_limit(const gs_kafka_client *self, const char *name);

/* For callbacks. The first verdict stands. */
void gs_kafka_condemn(gs_kafka_client *self, gs_link_status verdict, const char *what,
                      const char *why);
gs_link_status gs_kafka_verdict(const gs_kafka_client *self, gs_error *error);
void gs_kafka_note_error(gs_kafka_client *self, rd_kafka_resp_err_t code, const char *reason);
/* Notices an outage that librdkafka does not tell of, and its end. Version 2.0 waits for over a
 * minute on a broker that is silent, and does not always tell a group's member that all are down.
 */
void gs_kafka_watch(gs_kafka_client *self);
/* A broker has just been heard from. */
void gs_kafka_note_life(gs_kafka_client *self);

/* These hold the functions that both sides have, and the rest follow. */
extern const gs_link_ops gs_kafka_source_ops, gs_kafka_sink_ops;
gs_link_status gs_kafka_receive(gs_link *link, gs_inbox *inbox, int wait_ms, gs_error *error);
void gs_kafka_mark(gs_link *link, gs_buffer *mark);
gs_link_status gs_kafka_acknowledge(gs_link *link, gs_text mark, gs_error *error);
gs_link_status gs_kafka_send(gs_link *link, const gs_message *messages, size_t count, int wait_ms,
                             size_t *taken, uint64_t *confirmed, gs_error *error);

#endif
