/* A Kafka source's life, and its messages. */
#include "base/calendar.h"
#include "transport/kafka_module/consumer.h"

#define QUEUE_COUNT 40000
#define QUEUE_KB 16384
#define DIGITS(number) #number
#define STRING(number) DIGITS(number)

enum {
    BATCH = 256,
    AHEAD = 8, /* payloads were fetched by another thread, and are asked for so many early */
    PAUSE_AFTER_US = 2 * 1000 * 1000, /* a pause throws away what has been fetched ahead */
    SURVEY_US = 30 * 1000 * 1000,
    OUTAGE_SURVEY_US = 3 * 1000 * 1000,
    LEAVE_STEPS = 50,
    LEAVE_STEP_MS = 100,
};

static gs_link *create(const gs_link_setup *setup, gs_error *error) {
    const gs_option *group = gs_option_find(setup->options, "group");
    GS_TRY(!group || *group->value || gs_invalid(error, group->at, "the group needs a name"));
    gs_kafka_consumer *self = (gs_kafka_consumer *)gs_kafka_new(sizeof *self, setup, error);
    GS_TRY(self);
    self->group = group && !setup->is_peeking ? group->value : NULL;
    return &self->client.link;
}

static gs_link_status open_consumer(gs_kafka_consumer *self, gs_error *error) {
    // clang-format off
    const char *const settings[] = {
        /* librdkafka wants a name even if no group is joined. */
        "group.id", self->group ? self->group : "geosieve",
        /* After a crash, the same member returns, and need not wait for its old self to expire. */
        "group.instance.id", self->group ? self->client.link.setup->lasting_name : NULL,
        "session.timeout.ms", "10000",
        "heartbeat.interval.ms", "1000",
        "enable.auto.commit", "false",
        "enable.auto.offset.store", "false",
        "auto.offset.reset", "error",
        /* A broker sends what its disk holds, unchecked. */
        "check.crcs", "true",
        "fetch.wait.max.ms", "100",
        "queued.min.messages", STRING(QUEUE_COUNT),
        "queued.max.messages.kbytes", STRING(QUEUE_KB),
        NULL};
    // clang-format on
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_rebalance_cb(conf, gs_kafka_on_rebalance);
    return gs_kafka_open(&self->client, conf, settings, error);
}

static void subscribe(gs_kafka_consumer *self) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < self->client.topic_count; i++)
        rd_kafka_topic_partition_list_add(list, self->client.topics[i], RD_KAFKA_PARTITION_UA);
    rd_kafka_resp_err_t code = rd_kafka_subscribe(self->client.handle, list);
    if (code)
        gs_kafka_condemn(&self->client, GS_LINK_FAILED, "cannot subscribe", rd_kafka_err2str(code));
    rd_kafka_topic_partition_list_destroy(list);
}

static gs_link_status connect_consumer(gs_link *link, gs_text mark, gs_error *error) {
    gs_kafka_consumer *self = (gs_kafka_consumer *)link;
    if (open_consumer(self, error) == GS_LINK_OK)
        gs_kafka_find_partitions(self, mark);
    if (self->client.verdict != GS_LINK_OK)
        return gs_kafka_verdict(&self->client, error);
    rd_kafka_poll_set_consumer(self->client.handle);
    self->messages = rd_kafka_queue_get_consumer(self->client.handle);
    self->commits = rd_kafka_queue_new(self->client.handle);
    self->is_paused = self->has_paused = self->is_committing = self->is_leaving = false;
    self->received_us = self->surveyed_us = gs_clock_steady_us();
    self->is_fetching = !self->group;
    if (self->group)
        subscribe(self);
    else
        gs_kafka_refetch(self);
    return gs_kafka_verdict(&self->client, error);
}

/* rd_kafka_consumer_close() would wait as long as a broker is away. */
static void leave_group(gs_kafka_consumer *self) {
    const gs_link_setup *setup = self->client.link.setup;
    if (!gs_kafka_commit_now(self))
        gs_log_write(setup->log, GS_LOG_WARNING,
                     "%s: the last offsets could not be committed, so the group may get those "
                     "messages again",
                     setup->shown);
    self->is_leaving = true;
    if (self->client.down_since_us)
        return;
    rd_kafka_error_t *refusal = rd_kafka_consumer_close_queue(self->client.handle, self->messages);
    for (int i = 0;
         !refusal && i < LEAVE_STEPS && !rd_kafka_consumer_closed(self->client.handle);) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(self->messages, LEAVE_STEP_MS);
        if (message)
            rd_kafka_message_destroy(message);
        else
            i++;
    }
    rd_kafka_error_destroy(refusal);
}

static void disconnect(gs_link *link) {
    gs_kafka_consumer *self = (gs_kafka_consumer *)link;
    if (self->messages) {
        if (self->group)
            leave_group(self);
        rd_kafka_queue_destroy(self->commits);
        rd_kafka_queue_destroy(self->messages);
    }
    if (self->client.handle)
        rd_kafka_destroy_flags(self->client.handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    self->client.handle = NULL;
    self->messages = self->commits = NULL;
}

static void free_consumer(gs_link *link) {
    gs_buffer_free(&((gs_kafka_consumer *)link)->partitions);
    gs_kafka_free((gs_kafka_client *)link);
}

static void take_error(gs_kafka_consumer *self, const rd_kafka_message_t *message) {
    const gs_link_setup *setup = self->client.link.setup;
    const char *reason = rd_kafka_message_errstr(message);
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        self->is_out_of_range = true;
        break;
    case RD_KAFKA_RESP_ERR__FATAL:
        gs_kafka_note_error(&self->client, message->err, reason);
        break;
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
        if (self->group)
            gs_kafka_condemn(&self->client, GS_LINK_FAILED, "cannot join the group", reason);
        break;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
        gs_kafka_condemn(&self->client, GS_LINK_FAILED, "cannot read", reason);
        break;
    default:
        if (message->err != self->latest_error)
            gs_log_write(setup->log, GS_LOG_WARNING, "%s: %s", setup->shown, reason);
        self->latest_error = message->err;
    }
}

/* A group expels a member that does not poll, and waits for it in a rebalance. So when the engine
 * takes nothing for a while, the partitions are paused, and polling goes on. */
static gs_link_status tend(gs_link *link, gs_error *error) {
    gs_kafka_consumer *self = (gs_kafka_consumer *)link;
    if (!self->is_paused && gs_clock_steady_us() - self->received_us > PAUSE_AFTER_US) {
        self->is_paused = true;
        gs_kafka_refetch(self);
    }
    for (int i = 0; self->is_paused && i < BATCH; i++) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(self->client.handle, 0);
        if (!message)
            break;
        if (message->err)
            take_error(self, message);
        rd_kafka_message_destroy(message); /* it will be fetched again */
    }
    gs_kafka_commit_soon(self);
    return gs_kafka_verdict(&self->client, error);
}

static bool announce(gs_kafka_consumer *self, gs_inbox *inbox) {
    for (size_t i = 0; i < gs_kafka_partition_count(self); i++) {
        gs_kafka_partition *each = gs_kafka_partition_at(self, i);
        if (each->is_announced != each->is_assigned)
            GS_TRY(inbox->assign(inbox, gs_text_of(each->topic), each->number, each->is_assigned));
        each->is_announced = each->is_assigned;
    }
    return true;
}

/* A batch may hold messages from before a rebalance: of a partition that has gone, or that are
 * about to be fetched again. A message without a value only deletes its key. */
static bool deliver(gs_kafka_partition *partition, gs_text topic, const rd_kafka_message_t *message,
                    gs_inbox *inbox) {
    if (!partition || !partition->is_assigned || message->offset < partition->next)
        return true;
    partition->next = message->offset + 1;
    gs_message given = {.payload = {message->payload, message->len},
                        .topic = topic,
                        .key = {message->key, message->key_len},
                        .partition = message->partition,
                        .number = (uint64_t)message->offset + 1};
    return !message->payload || inbox->add(inbox, &given);
}

static bool deliver_all(gs_kafka_consumer *self, rd_kafka_message_t **batch, size_t count,
                        gs_inbox *inbox) {
    bool is_sound = announce(self, inbox);
    gs_kafka_partition *partition = NULL;
    const rd_kafka_topic_t *topic = NULL;
    gs_text name = {0};
    for (size_t i = 0; i < count; i++) {
        const rd_kafka_message_t *message = batch[i];
        if (i + AHEAD < count)
            __builtin_prefetch(batch[i + AHEAD]->payload);
        if (message->err) {
            take_error(self, message);
            continue;
        }
        if (!partition || message->rkt != topic || message->partition != partition->number) {
            topic = message->rkt;
            name = gs_text_of(rd_kafka_topic_name(topic));
            partition = gs_kafka_partition_find(self, name, message->partition);
        }
        /* The library goes on after a batch that it cannot read, but the mark must not. */
        if (self->client.verdict == GS_LINK_OK)
            is_sound = is_sound && deliver(partition, name, message, inbox);
        self->unprompted_bytes += message->len;
    }
    self->unprompted_count += count;
    for (size_t i = 0; i < count; i++)
        rd_kafka_message_destroy(batch[i]);
    return is_sound;
}

/* With its queue full, librdkafka 2.0 stops fetching for a whole second, however soon the queue
 * empties. Setting the credentials, to what they were, is the one call that just wakes its threads.
 */
static void prompt_fetchers(gs_kafka_consumer *self, bool is_drained) {
    const gs_link_setup *setup = self->client.link.setup;
    bool is_due = self->unprompted_count >= QUEUE_COUNT / 4 ||
                  self->unprompted_bytes >= (size_t)QUEUE_KB * 1024 / 4;
    if (!is_due && !(is_drained && self->is_busy))
        return;
    self->is_busy = is_due;
    self->unprompted_count = self->unprompted_bytes = 0;
    rd_kafka_error_destroy(rd_kafka_sasl_set_credentials(
        self->client.handle, setup->user ? setup->user : "", setup->user ? setup->password : ""));
}

static void keep_up(gs_kafka_consumer *self, bool has_heard) {
    self->received_us = gs_clock_steady_us();
    if (!has_heard || self->client.down_since_us)
        gs_kafka_watch(&self->client);
    int64_t since_us = self->received_us - self->surveyed_us;
    if (self->client.down_since_us ? since_us > OUTAGE_SURVEY_US
                                   : since_us > SURVEY_US && !self->group) {
        gs_kafka_survey(self);
        self->surveyed_us = gs_clock_steady_us();
    }
    if (self->is_out_of_range)
        gs_kafka_recover_offsets(self);
    self->is_out_of_range = false;
    gs_kafka_commit_soon(self);
}

gs_link_status gs_kafka_receive(gs_link *link, gs_inbox *inbox, int wait_ms, gs_error *error) {
    gs_kafka_consumer *self = (gs_kafka_consumer *)link;
    if (self->is_paused) {
        self->is_paused = false;
        gs_kafka_refetch(self);
    }
    rd_kafka_message_t *batch[BATCH];
    ssize_t count = 0;
    bool has_heard = false;
    do {
        /* A batch would wait until it is full. */
        count = rd_kafka_consume_batch_queue(self->messages, 0, batch, BATCH);
        prompt_fetchers(self, count < BATCH);
        if (count <= 0 && wait_ms)
            count = (batch[0] = rd_kafka_consumer_poll(self->client.handle, wait_ms)) != NULL;
        if (!deliver_all(self, batch, (size_t)GS_MAX(count, 0), inbox))
            return GS_LINK_FAILED;
        wait_ms = 0;
        has_heard |= count > 0;
    } while (count > 0 && !inbox->is_full);
    keep_up(self, has_heard);
    return gs_kafka_verdict(&self->client, error);
}

const gs_link_ops gs_kafka_source_ops = {.create = create,
                                         .connect = connect_consumer,
                                         .disconnect = disconnect,
                                         .free = free_consumer,
                                         .tend = tend};
