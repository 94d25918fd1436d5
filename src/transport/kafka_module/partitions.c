/* Which partitions a source reads, and from where. */
#include "base/serial.h"
#include "transport/kafka_module/consumer.h"

#include <inttypes.h>
#include <unistd.h>

enum { MARK_VERSION = 1, SURVEY_MS = 500 };

typedef rd_kafka_topic_partition_list_t offset_list;

/* They are sorted by topic and number. */
static size_t place_of(const gs_kafka_consumer *self, gs_text topic, int32_t number) {
    size_t low = 0, high = gs_kafka_partition_count(self);
    while (low < high) {
        size_t middle = (low + high) / 2;
        const gs_kafka_partition *there = gs_kafka_partition_at(self, middle);
        int order = gs_text_compare(gs_text_of(there->topic), topic);
        if (order < 0 || (order == 0 && there->number < number))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

gs_kafka_partition *gs_kafka_partition_find(gs_kafka_consumer *self, gs_text topic,
                                            int32_t number) {
    size_t place = place_of(self, topic, number);
    GS_TRY(place < gs_kafka_partition_count(self));
    gs_kafka_partition *found = gs_kafka_partition_at(self, place);
    return found->number == number && gs_text_equal(gs_text_of(found->topic), topic) ? found : NULL;
}

static gs_kafka_partition *listed(gs_kafka_consumer *self, const offset_list *list, int index) {
    return gs_kafka_partition_find(self, gs_text_of(list->elems[index].topic),
                                   list->elems[index].partition);
}

/* Returns whether it is new. */
static bool add_partition(gs_kafka_consumer *self, const char *topic, int32_t number) {
    gs_kafka_partition added = {.number = number, .is_assigned = !self->group};
    added.next = added.start = added.gained_at = added.safe = added.committed = GS_KAFKA_UNKNOWN;
    for (size_t i = 0; i < self->client.topic_count; i++)
        if (strcmp(self->client.topics[i], topic) == 0)
            added.topic = self->client.topics[i];
    GS_TRY(added.topic && !gs_kafka_partition_find(self, gs_text_of(topic), number));
    size_t place = place_of(self, gs_text_of(topic), number);
    size_t later = gs_kafka_partition_count(self) - place;
    gs_buffer_add(&self->partitions, &added, sizeof added);
    if (self->partitions.failed) {
        gs_kafka_condemn(&self->client, GS_LINK_FAILED, topic, "out of memory");
        return false;
    }
    gs_kafka_partition *at = gs_kafka_partition_at(self, place);
    memmove(at + 1, at, later * sizeof added);
    *at = added;
    return true;
}

static offset_list *list_partitions(const gs_kafka_consumer *self, bool is_all) {
    offset_list *list = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < gs_kafka_partition_count(self); i++) {
        const gs_kafka_partition *each = gs_kafka_partition_at(self, i);
        if (is_all || each->is_assigned)
            rd_kafka_topic_partition_list_add(list, each->topic, each->number)->offset =
                each->next == GS_KAFKA_UNKNOWN ? RD_KAFKA_OFFSET_BEGINNING : each->next;
    }
    return list;
}

static bool went_well(gs_kafka_consumer *self, rd_kafka_resp_err_t code, const char *what) {
    bool is_refusal = code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED ||
                      code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    if (code)
        gs_kafka_condemn(&self->client, is_refusal ? GS_LINK_FAILED : GS_LINK_LOST, what,
                         rd_kafka_err2str(code));
    return !code;
}

static rd_kafka_resp_err_t first_error(rd_kafka_resp_err_t code, const offset_list *list) {
    for (int i = 0; !code && i < list->cnt; i++)
        code = list->elems[i].err;
    return code;
}

/* The first or the end offset of every partition, in the partitions' order; NULL on a failure. A
 * broker that has just started, or made the topic, does not lead its partitions at once. */
static offset_list *ask_edges(gs_kafka_consumer *self, int64_t edge) {
    enum { TRIES = 50, PAUSE_US = 100 * 1000 };
    for (int tries = 1;; tries++) {
        offset_list *list = list_partitions(self, true);
        for (int i = 0; i < list->cnt; i++)
            list->elems[i].offset = edge;
        rd_kafka_resp_err_t code =
            first_error(rd_kafka_offsets_for_times(self->client.handle, list, GS_CONNECT_MS), list);
        if (!code)
            return list;
        rd_kafka_topic_partition_list_destroy(list);
        if (code < 0 || tries == TRIES || atomic_load(self->client.link.setup->is_stopping)) {
            went_well(self, code, "cannot learn the partitions' offsets");
            return NULL;
        }
        usleep(PAUSE_US);
    }
}

void gs_kafka_mark(gs_link *link, gs_buffer *mark) {
    const gs_kafka_consumer *self = (gs_kafka_consumer *)link;
    gs_save_word(mark, MARK_VERSION);
    for (size_t i = 0; i < gs_kafka_partition_count(self); i++) {
        const gs_kafka_partition *each = gs_kafka_partition_at(self, i);
        gs_save_text(mark, gs_text_of(each->topic));
        gs_save_word(mark, (uint64_t)each->number);
        gs_save_word(mark, (uint64_t)each->next);
        gs_save_word(mark, (uint64_t)each->start);
    }
}

static void read_mark(gs_kafka_consumer *self, gs_text mark,
                      void (*take)(gs_kafka_partition *partition, int64_t next, int64_t start)) {
    gs_cursor in = {.rest = mark};
    in.failed = mark.size && gs_load_word(&in) != MARK_VERSION;
    while (in.rest.size && !in.failed) {
        gs_text topic = gs_load_text(&in);
        gs_kafka_partition *found =
            gs_kafka_partition_find(self, topic, (int32_t)gs_load_word(&in));
        int64_t next = (int64_t)gs_load_word(&in);
        int64_t start = (int64_t)gs_load_word(&in);
        /* To librdkafka, a negative offset is an order, such as to start near the end. */
        in.failed |= next < GS_KAFKA_UNKNOWN || start < GS_KAFKA_UNKNOWN;
        if (found && !in.failed)
            take(found, next, start);
    }
    if (in.failed)
        gs_kafka_condemn(&self->client, GS_LINK_FAILED, "cannot resume",
                         "the checkpoint holds no Kafka offsets");
}

static void resume_at(gs_kafka_partition *partition, int64_t next, int64_t start) {
    partition->next = next;
    partition->start = start;
}

static void make_safe(gs_kafka_partition *partition, int64_t next, int64_t start) {
    (void)start;
    if (partition->is_assigned && next != GS_KAFKA_UNKNOWN && next >= partition->gained_at)
        partition->safe = next;
}

gs_link_status gs_kafka_acknowledge(gs_link *link, gs_text mark, gs_error *error) {
    gs_kafka_consumer *self = (gs_kafka_consumer *)link;
    if (self->group) {
        read_mark(self, mark, make_safe);
        gs_kafka_commit_soon(self);
    }
    return gs_kafka_verdict(&self->client, error);
}

/* "latest" is settled once, so that nothing sent from then on is missed. A partition that appears
 * later is read whole. */
static void start_at_ends(gs_kafka_consumer *self) {
    offset_list *ends = ask_edges(self, RD_KAFKA_OFFSET_END);
    if (!ends)
        return;
    for (int i = 0; i < ends->cnt; i++) {
        gs_kafka_partition *each = listed(self, ends, i);
        each->start = ends->elems[i].offset;
        each->next = self->group ? GS_KAFKA_UNKNOWN : each->start;
    }
    rd_kafka_topic_partition_list_destroy(ends);
}

void gs_kafka_find_partitions(gs_kafka_consumer *self, gs_text mark) {
    gs_kafka_client *client = &self->client;
    for (size_t i = 0; i < client->topic_count; i++) {
        int count = 0;
        gs_error copy = {0};
        if (gs_kafka_find_topic(client, client->topics[i], &count, &copy) != GS_LINK_OK)
            return;
        for (int number = 0; number < count; number++)
            add_partition(self, client->topics[i], number);
    }
    if (!mark.size && gs_option_is(client->link.setup->options, "start", "latest"))
        start_at_ends(self);
    read_mark(self, mark, resume_at);
}

void gs_kafka_survey(gs_kafka_consumer *self) {
    bool has_news = false;
    for (size_t i = 0; i < self->client.topic_count; i++) {
        int count = 0;
        if (gs_kafka_count_partitions(&self->client, self->client.topics[i], SURVEY_MS, &count))
            break;
        for (int number = 0; number < count; number++)
            has_news |= add_partition(self, self->client.topics[i], number);
    }
    if (has_news)
        gs_kafka_refetch(self);
}

/* A pause outlasts an assignment, and ending it moves the fetcher, so it ends first. */
static void unpause(gs_kafka_consumer *self) {
    offset_list *list = NULL;
    if (self->has_paused && !rd_kafka_assignment(self->client.handle, &list)) {
        rd_kafka_resume_partitions(self->client.handle, list);
        rd_kafka_topic_partition_list_destroy(list);
    }
    self->has_paused = false;
}

void gs_kafka_refetch(gs_kafka_consumer *self) {
    if (!self->is_fetching)
        return;
    unpause(self);
    offset_list *list = list_partitions(self, false);
    if (went_well(self, rd_kafka_assign(self->client.handle, list), "cannot start fetching") &&
        self->is_paused)
        self->has_paused = !rd_kafka_pause_partitions(self->client.handle, list);
    rd_kafka_topic_partition_list_destroy(list);
}

static void move_into_range(gs_kafka_consumer *self, gs_kafka_partition *partition, int64_t first,
                            int64_t end) {
    const gs_link_setup *setup = self->client.link.setup;
    if (partition->next == GS_KAFKA_UNKNOWN || (partition->next >= first && partition->next <= end))
        return;
    if (partition->next < first) {
        self->client.link.dropped += (uint64_t)(first - partition->next);
        gs_log_write(setup->log, GS_LOG_WARNING,
                     "%s: %" PRId64 " messages of partition %d of %s were deleted before they were "
                     "read",
                     setup->shown, first - partition->next, partition->number, partition->topic);
    } else {
        gs_log_write(setup->log, GS_LOG_WARNING,
                     "%s: partition %d of %s ends before offset %" PRId64
                     ", so it is read from its start",
                     setup->shown, partition->number, partition->topic, partition->next);
    }
    partition->next = partition->gained_at = first;
}

void gs_kafka_recover_offsets(gs_kafka_consumer *self) {
    offset_list *firsts = ask_edges(self, RD_KAFKA_OFFSET_BEGINNING);
    offset_list *ends = firsts ? ask_edges(self, RD_KAFKA_OFFSET_END) : NULL;
    for (int i = 0; ends && i < ends->cnt; i++)
        move_into_range(self, listed(self, ends, i), firsts->elems[i].offset,
                        ends->elems[i].offset);
    if (firsts)
        rd_kafka_topic_partition_list_destroy(firsts);
    if (ends)
        rd_kafka_topic_partition_list_destroy(ends);
    gs_kafka_refetch(self);
}

static void take_group_offsets(gs_kafka_consumer *self, offset_list *list) {
    rd_kafka_resp_err_t code = rd_kafka_committed(self->client.handle, list, GS_CONNECT_MS);
    if (!went_well(self, first_error(code, list), "cannot learn the group's offsets"))
        return;
    for (int i = 0; i < list->cnt; i++) {
        gs_kafka_partition *each = listed(self, list, i);
        each->next = each->gained_at =
            list->elems[i].offset >= 0 ? list->elems[i].offset : each->start;
    }
}

/* A rebalance takes every partition away and gives some back. Those go on from where they were, as
 * those in a checkpoint do. The rest are forgotten, since another member now moves them on. */
static void take_assignment(gs_kafka_consumer *self, offset_list *given) {
    for (int i = 0; i < given->cnt; i++)
        add_partition(self, given->elems[i].topic, given->elems[i].partition);
    offset_list *unknown = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < gs_kafka_partition_count(self); i++) {
        gs_kafka_partition *each = gs_kafka_partition_at(self, i);
        each->is_assigned = rd_kafka_topic_partition_list_find(given, each->topic, each->number);
        if (!each->is_assigned)
            each->next = each->safe = each->committed = GS_KAFKA_UNKNOWN;
        else if (each->next == GS_KAFKA_UNKNOWN)
            rd_kafka_topic_partition_list_add(unknown, each->topic, each->number);
    }
    if (unknown->cnt)
        take_group_offsets(self, unknown);
    rd_kafka_topic_partition_list_destroy(unknown);
}

void gs_kafka_on_rebalance(rd_kafka_t *handle, rd_kafka_resp_err_t change, offset_list *list,
                           void *consumer) {
    gs_kafka_consumer *self = consumer;
    bool is_gain = change == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    if (is_gain && !self->is_leaving) {
        gs_kafka_note_life(&self->client);
        take_assignment(self, list);
    } else if (!self->is_leaving && !rd_kafka_assignment_lost(handle)) {
        gs_kafka_commit_now(self);
    }
    self->is_fetching = is_gain && !self->is_leaving && self->client.verdict == GS_LINK_OK;
    if (self->is_fetching) {
        gs_kafka_refetch(self);
    } else {
        unpause(self);
        rd_kafka_assign(handle, NULL);
    }
}
