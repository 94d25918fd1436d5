#include "transport/kafka_module/client.h"

#include "base/calendar.h"
#include "base/confinement.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_WAIT_MS = 100,
    LONGEST_WAIT_MS = 1600,
    PROBE_MS = 500,
    PROBE_AFTER_US = 5 * 1000 * 1000,
    /* A host's other addresses have been tried by then, or a topic made on demand. */
    SECOND_CHANCE_US = 3 * 1000 * 1000,
};

static bool read_topics(gs_kafka_client *self, const gs_link_setup *setup, gs_error *error) {
    if (!*setup->path && setup->has_topics)
        return true;
    char *rest = gs_arena_string(&self->arena, gs_text_of(setup->path));
    GS_TRY(rest && (self->topics = GS_ARRAY(&self->arena, const char *, strlen(rest) + 1)));
    for (const char *name; (name = strsep(&rest, setup->is_sink ? "" : ","));) {
        if (!*name)
            return gs_invalid(error, NULL, "%s needs a topic: %s://host:port/topic", setup->shown,
                              setup->scheme);
        const char *fault = gs_kafka_link.topic_fault(gs_text_of(name));
        if (fault)
            return gs_invalid(error, NULL, "the topic %s %s", gs_quote(gs_text_of(name)).string,
                              fault);
        for (size_t i = 0; i < self->topic_count; i++)
            if (strcmp(self->topics[i], name) == 0)
                return gs_invalid(error, NULL, "the topic %s is listed twice", name);
        self->topics[self->topic_count++] = name;
    }
    return true;
}

static bool check(const gs_link_setup *setup, gs_error *error) {
    const gs_option *mechanism = gs_option_find(setup->options, "mechanism");
    if (!*setup->host)
        return gs_invalid(error, NULL, "%s names no host", setup->shown);
    if (!setup->user != !setup->password || (mechanism && !setup->user))
        return gs_invalid(error, mechanism ? mechanism->at : NULL,
                          "logging in to Kafka takes both a user and a password");
    return true;
}

gs_kafka_client *gs_kafka_new(size_t size, const gs_link_setup *setup, gs_error *error) {
    GS_TRY(check(setup, error));
    gs_kafka_client *self = calloc(1, size);
    if (!self || read_topics(self, setup, error))
        return self;
    gs_kafka_free(self);
    return NULL;
}

void gs_kafka_free(gs_kafka_client *self) {
    gs_arena_free(&self->arena);
    free(self);
}

void gs_kafka_condemn(gs_kafka_client *self, gs_link_status verdict, const char *what,
                      const char *why) {
    if (self->verdict != GS_LINK_OK)
        return;
    self->verdict = verdict;
    gs_error_set(&self->cause, GS_ERROR_FAILED, NULL, "%s: %s", what, why);
}

gs_link_status gs_kafka_verdict(const gs_kafka_client *self, gs_error *error) {
    if (atomic_load(&self->has_refused)) {
        *error = self->refusal;
        return GS_LINK_FAILED;
    }
    if (self->verdict != GS_LINK_OK)
        *error = self->cause;
    return self->verdict;
}

/* librdkafka starts with its own name for the connection, and ends with its inner state. */
static void keep_trouble(gs_kafka_client *self, const char *reason) {
    const char *start = strstr(reason, "/bootstrap: "), *end = strstr(reason, " (after ");
    start = start ? start + strlen("/bootstrap: ") : reason;
    int size = (int)(end && end > start ? (size_t)(end - start) : strlen(start));
    (void)snprintf(self->trouble, sizeof self->trouble, "%.*s", size, start);
}

static void note_outage(gs_kafka_client *self) {
    if (self->down_since_us)
        return;
    self->down_since_us = gs_clock_steady_us();
    if (self->is_started)
        gs_log_write(self->link.setup->log, GS_LOG_WARNING,
                     "%s: no broker can be reached; connecting again", self->link.setup->shown);
}

void gs_kafka_note_life(gs_kafka_client *self) {
    if (self->down_since_us && self->is_started)
        gs_log_write(self->link.setup->log, GS_LOG_NOTE, "%s: connected again after %.1f s",
                     self->link.setup->shown,
                     (double)(gs_clock_steady_us() - self->down_since_us) / GS_SECOND_US);
    self->down_since_us = 0;
    self->is_started = true;
}

void gs_kafka_note_error(gs_kafka_client *self, rd_kafka_resp_err_t code, const char *reason) {
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        note_outage(self);
        return;
    }
    keep_trouble(self, reason);
    if (code == RD_KAFKA_RESP_ERR__FATAL) {
        rd_kafka_fatal_error(self->handle, self->trouble, sizeof self->trouble);
        gs_kafka_condemn(self, GS_LINK_FAILED, "cannot go on", self->trouble);
    } else if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL) {
        /* Later on, a broker that stops within a handshake looks the same. */
        const char *what = code == RD_KAFKA_RESP_ERR__SSL ? "TLS failed" : "cannot log in";
        if (self->is_started)
            gs_log_write(self->link.setup->log, GS_LOG_WARNING, "%s: %s: %s",
                         self->link.setup->shown, what, self->trouble);
        else
            gs_kafka_condemn(self, GS_LINK_LOST, what, self->trouble);
    }
}

static void on_error(rd_kafka_t *handle, int code, const char *reason, void *client) {
    (void)handle;
    gs_kafka_note_error(client, code, reason);
}

/* Only requests that follow a login count. */
static rd_kafka_resp_err_t on_response(rd_kafka_t *handle, int socket, const char *broker,
                                       int32_t broker_id, int16_t request, int16_t version,
                                       int32_t number, size_t size, int64_t delay_us,
                                       rd_kafka_resp_err_t code, void *client) {
    enum { FETCH = 1, METADATA = 3, HEARTBEAT = 12 };
    (void)handle, (void)socket, (void)broker, (void)broker_id;
    (void)version, (void)number, (void)size, (void)delay_us;
    if (!code && (request == FETCH || request == METADATA || request == HEARTBEAT))
        atomic_store(&((gs_kafka_client *)client)->answered_us, gs_clock_steady_us());
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

// NOLINTNEXTLINE(readability-non-const-parameter): librdkafka's signature
static rd_kafka_resp_err_t on_new(rd_kafka_t *handle, const rd_kafka_conf_t *conf, void *client,
                                  char *cause, size_t room) {
    (void)conf, (void)cause, (void)room;
    return rd_kafka_interceptor_add_on_response_received(handle, "geosieve", on_response, client);
}

static void stay_silent(const rd_kafka_t *handle, int level, const char *topic, const char *line) {
    (void)handle, (void)level, (void)topic, (void)line;
}

/* A broker tells its clients of others, and of the address that it wants to be reached at itself.
 */
static int resolve_allowed(const char *host, const char *port, const struct addrinfo *hints,
                           struct addrinfo **found, void *client) {
    gs_kafka_client *self = client;
    if (!host) {
        freeaddrinfo(*found);
        return 0;
    }
    gs_error refusal;
    if (gs_confinement_allows_address(self->link.setup->options.confinement, host,
                                      port ? (int)strtol(port, NULL, 10) : 0, &refusal))
        return getaddrinfo(host, port, hints, found);
    if (!atomic_exchange(&self->is_refusing, true)) {
        self->refusal = refusal;
        gs_error_prefix(&self->refusal, "the cluster names a broker");
        atomic_store(&self->has_refused, true);
    }
    return EAI_FAIL;
}

static bool apply(gs_kafka_client *self, rd_kafka_conf_t *conf, const char *const *settings) {
    for (; *settings; settings += 2)
        GS_TRY(!settings[1] || rd_kafka_conf_set(conf, settings[0], settings[1], self->trouble,
                                                 sizeof self->trouble) == RD_KAFKA_CONF_OK);
    return true;
}

static bool apply_common(gs_kafka_client *self, rd_kafka_conf_t *conf) {
    static const char *const protocols[2][2] = {{"plaintext", "sasl_plaintext"},
                                                {"ssl", "sasl_ssl"}};
    const gs_link_setup *setup = self->link.setup;
    gs_options options = setup->options;
    const char *mechanism = gs_option_is(options, "mechanism", "scram-sha-256")   ? "SCRAM-SHA-256"
                            : gs_option_is(options, "mechanism", "scram-sha-512") ? "SCRAM-SHA-512"
                                                                                  : "PLAIN";
    gs_buffer brokers = {0};
    gs_buffer_printf(&brokers, strchr(setup->host, ':') ? "[%s]:%d,%s" : "%s:%d,%s", setup->host,
                     setup->port, gs_option_text(options, "brokers", ""));
    // clang-format off
    const char *const settings[] = {
        "bootstrap.servers", gs_buffer_string(&brokers),
        "client.id", "geosieve",
        "socket.nagle.disable", "true",
        "socket.keepalive.enable", "true",
        "reconnect.backoff.max.ms", "5000",
        "security.protocol", protocols[setup->is_tls][setup->user != NULL],
        "sasl.mechanism", setup->user ? mechanism : NULL,
        "sasl.username", setup->user,
        "sasl.password", setup->password,
        "ssl.endpoint.identification.algorithm", "https",
        "ssl.ca.location", gs_option_text(options, "ca_file", NULL),
        "ssl.certificate.location", gs_option_text(options, "cert_file", NULL),
        "ssl.key.location", gs_option_text(options, "key_file", gs_option_text(options, "cert_file", NULL)),
        NULL};
    // clang-format on
    if (brokers.failed)
        (void)snprintf(self->trouble, sizeof self->trouble, "out of memory");
    bool is_applied = !brokers.failed && apply(self, conf, settings);
    gs_buffer_free(&brokers);
    return is_applied;
}

gs_link_status gs_kafka_open(gs_kafka_client *self, rd_kafka_conf_t *conf,
                             const char *const *settings, gs_error *error) {
    self->verdict = GS_LINK_OK;
    self->is_started = false;
    self->down_since_us = 0;
    rd_kafka_conf_set_opaque(conf, self);
    rd_kafka_conf_set_log_cb(conf, stay_silent);
    rd_kafka_conf_set_error_cb(conf, on_error);
    if (!self->link.setup->is_sink)
        rd_kafka_conf_interceptor_add_on_new(conf, "geosieve", on_new, self);
    if (self->link.setup->options.confinement)
        rd_kafka_conf_set_resolve_cb(conf, resolve_allowed);
    if (apply_common(self, conf) && apply(self, conf, settings))
        self->handle =
            rd_kafka_new(self->link.setup->is_sink ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf,
                         self->trouble, sizeof self->trouble);
    if (!self->handle) {
        rd_kafka_conf_destroy(conf);
        gs_kafka_condemn(self, GS_LINK_FAILED, "cannot set up the client", self->trouble);
    }
    self->trouble[0] = '\0';
    return gs_kafka_verdict(self, error);
}

/* Without a name, it asks only for the brokers. */
rd_kafka_resp_err_t gs_kafka_count_partitions(gs_kafka_client *self, const char *name, int wait_ms,
                                              int *count) {
    rd_kafka_topic_t *topic = name ? rd_kafka_topic_new(self->handle, name, NULL) : NULL;
    if (name && !topic)
        return rd_kafka_last_error();
    const struct rd_kafka_metadata *found;
    rd_kafka_resp_err_t code = rd_kafka_metadata(self->handle, false, topic, &found, wait_ms);
    if (!code) {
        gs_kafka_note_life(self);
        if (name && found->topic_cnt == 1) {
            code = found->topics[0].err;
            *count = found->topics[0].partition_cnt;
        }
        rd_kafka_metadata_destroy(found);
    }
    if (topic)
        rd_kafka_topic_destroy(topic);
    return code;
}

/* One probe proves nothing: a connection may be in the making, or slow. An answer counts even if it
 * comes too late for its probe. */
void gs_kafka_watch(gs_kafka_client *self) {
    int64_t answered_us = atomic_load(&self->answered_us), now_us = gs_clock_steady_us();
    if (self->down_since_us && answered_us > self->down_since_us)
        gs_kafka_note_life(self);
    if (self->down_since_us || now_us - GS_MAX(answered_us, self->probed_us) < PROBE_AFTER_US)
        return;
    bool was_vain = self->probed_us > answered_us;
    self->probed_us = now_us;
    if (gs_kafka_count_partitions(self, NULL, PROBE_MS, NULL) && was_vain)
        note_outage(self);
}

static bool is_worth_waiting(const gs_kafka_client *self, rd_kafka_resp_err_t code,
                             int64_t started_us, int64_t answered_us) {
    int64_t now_us = gs_clock_steady_us();
    if (atomic_load(self->link.setup->is_stopping) || atomic_load(&self->has_refused) ||
        now_us - started_us > (int64_t)GS_CONNECT_MS * 1000)
        return false;
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return self->link.setup->is_sink && now_us - answered_us < SECOND_CHANCE_US;
    if (code > 0)
        return code == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    return !self->down_since_us || now_us - self->down_since_us < SECOND_CHANCE_US;
}

gs_link_status gs_kafka_find_topic(gs_kafka_client *self, const char *name, int *partition_count,
                                   gs_error *error) {
    int64_t started_us = gs_clock_steady_us(), answered_us = 0;
    rd_kafka_resp_err_t code;
    for (int wait_ms = FIRST_WAIT_MS;; wait_ms = GS_MIN(2 * wait_ms, LONGEST_WAIT_MS)) {
        code = gs_kafka_count_partitions(self, name, wait_ms, partition_count);
        if (!code)
            return GS_LINK_OK;
        if (code > 0 && !answered_us)
            answered_us = gs_clock_steady_us();
        rd_kafka_poll(self->handle, code > 0 ? FIRST_WAIT_MS : 0);
        if (self->verdict != GS_LINK_OK || !is_worth_waiting(self, code, started_us, answered_us))
            break;
    }
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        gs_kafka_condemn(self, GS_LINK_LOST, "there is no such topic", name);
    else if (code > 0)
        gs_kafka_condemn(self, GS_LINK_LOST, name, rd_kafka_err2str(code));
    else
        gs_kafka_condemn(self, GS_LINK_LOST, "cannot connect",
                         *self->trouble ? self->trouble
                                        : "no broker answers; it may want TLS, or a user");
    return gs_kafka_verdict(self, error);
}
