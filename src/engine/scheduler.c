/* Moves chunks through a topology.
 *
 * Each thread claims a chunk, carries it through its first phase, and then commits whichever chunks
 * have come to their turn, its own or not. There are only a few more jobs than threads, so a slow
 * sink stops the sources. The bell's lock guards everything in the scheduler but the jobs'
 * contents, and is never held while work is done. */
#include "engine/scheduling.h"
#include "engine/supply.h"
#include "record/fault.h"

#include <malloc.h>
#include <pthread.h>

enum { SPARE_JOBS = 2, PILES_IN_CHUNK = 8, TRIM_REST_FACTOR = 200, SHORT_RUN_CHUNKS = 32 };

typedef struct scheduler scheduler;

typedef struct {
    gs_job job;
    scheduler *owner;
    gs_lane *lane;
    enum { FREE, RUNNING, READY } state;
    bool has_failed, has_turn;
    size_t user; /* the worker that last ran it, in whose cache its memory may still be */
} slot;

typedef struct {
    scheduler *owner;
    size_t number;
    slot *last; /* its memory is likely still in this core's cache */
    pthread_t thread;
} worker;

struct scheduler {
    gs_topology *topology;
    gs_bell *bell;
    gs_arena arena;
    gs_arena turn_slice; /* lent to the job that commits, so that not each grows one as large */
    slot *slots;
    worker *workers;
    size_t slot_count, wanted_workers, worker_count, under_way, open_lanes, next_lane, claims;
    int64_t weighing_due_us;
    int64_t trim_due_us; /* by the steady clock; for the thread that commits */
    size_t waiting;      /* of those under way, how many are live chunks still being claimed */
    bool is_committing, is_at_barrier, has_failed;
    gs_error error;
};

/* Chunks that were read ahead of a LIMIT leave no trace, so results do not depend on threads. */
static bool commit_chunk(slot *ready) {
    gs_job *job = &ready->job;
    gs_topology *topology = ready->owner->topology;
    if (ready->lane->is_sated || gs_fault_is_raised(job->feed->node.fault))
        gs_context_reset(&job->task.context);
    else
        GS_TRY(!ready->has_failed && gs_job_commit_rows(topology, job));
    return !job->is_last || gs_fault_is_raised(job->feed->node.fault) ||
           gs_job_end_feed(topology, job);
}

/* A source that fails alone comes to its end, but does not say so downstream. */
static bool commit(slot *ready) {
    gs_job *job = &ready->job;
    gs_topology *topology = ready->owner->topology;
    GS_TRY(gs_fault_absorb(job->feed->node.fault, commit_chunk(ready), &job->task.context));
    if (job->is_last && gs_fault_is_raised(job->feed->node.fault))
        job->feed->has_ended = true;
    return (!topology->after_commit || topology->after_commit(topology, &job->task));
}

static void fail(scheduler *self, const gs_error *error) {
    if (!self->has_failed)
        self->error = *error;
    self->has_failed = true;
}

/* What the job's own slice holds from the first phase stays where it is meanwhile. */
static bool commit_in_lent_slice(slot *ready) {
    gs_arena *slice = &ready->job.task.context.slice, own = *slice;
    *slice = ready->owner->turn_slice;
    bool is_committed = commit(ready);
    gs_arena_reset(slice);
    ready->owner->turn_slice = *slice;
    *slice = own;
    return is_committed;
}

/* What state does not reuse (see base/reuse.h), such as each object's own memory, comes from the
 * heap of whichever thread commits, and the C library keeps what that leaves free in each of many
 * heaps. So it does with a background run's copies of snapshots. This gives it back once a second,
 * or less often if that takes long: in a live run after a tick, which leaves the most. */
static void trim_heaps(scheduler *self, const gs_feed *feed, bool has_ticked) {
    if ((self->topology->settings->threads <= 2 && !self->topology->can_change) ||
        (feed->is_live && !has_ticked))
        return;
    int64_t began_us = gs_clock_steady_us(), rest_us = has_ticked ? GS_SECOND_US / 2 : GS_SECOND_US;
    if (began_us < self->trim_due_us)
        return;
    if (self->trim_due_us)
        malloc_trim(0);
    int64_t took_us = gs_clock_steady_us() - began_us;
    self->trim_due_us = began_us + GS_MAX(TRIM_REST_FACTOR * took_us, rest_us);
}

/* With `is_committing` set by the caller. */
static void commit_unlocked(scheduler *self, const worker *me, slot *ready) {
    pthread_mutex_unlock(&self->bell->lock);
    ready->job.task.context.worker = me->number;
    gs_counters before = ready->job.feed->counters;
    int64_t tick_us = ready->lane->last_tick_us;
    bool is_committed = commit_in_lent_slice(ready);
    trim_heaps(self, ready->job.feed, ready->lane->last_tick_us != tick_us);
    pthread_mutex_lock(&self->bell->lock);
    if (!is_committed)
        fail(self, &ready->job.task.context.error);
    gs_lane_judge(self->topology, ready->job.feed);
    gs_lanes_pace(self->topology);
    ready->lane->next_commit++;
    ready->state = FREE;
    self->open_lanes -= ready->job.is_last;
    self->under_way--;
    self->topology->barriers.chunks++;
    self->topology->barriers.has_news |=
        ready->job.is_last || memcmp(&before, &ready->job.feed->counters, sizeof before) != 0;
    self->is_committing = false;
    pthread_cond_broadcast(&self->bell->changed);
}

static bool has_come_to_turn(const slot *waiting) {
    return !waiting->owner->is_committing && waiting->job.ticket == waiting->lane->next_commit;
}

static bool take_turn(gs_task *task) {
    slot *running = (slot *)task;
    scheduler *self = running->owner;
    pthread_mutex_lock(&self->bell->lock);
    while (!has_come_to_turn(running) && !self->has_failed)
        pthread_cond_wait(&self->bell->changed, &self->bell->lock);
    running->has_turn = !self->has_failed;
    self->is_committing |= running->has_turn;
    pthread_mutex_unlock(&self->bell->lock);
    return running->has_turn && gs_task_commit(task);
}

/* A chunk may ask once for each node, and weighing visits them all. Where they are many, it takes a
 * bounded share of the time. */
static bool weigh_within_chunk(scheduler *self, gs_context *context) {
    enum { MANY_NODES = 256, REST_FACTOR = 8 };
    if (self->topology->node_count < MANY_NODES)
        return gs_topology_check_memory(self->topology, context);
    int64_t began_us = gs_clock_steady_us();
    if (began_us < self->weighing_due_us)
        return true;
    GS_TRY(gs_topology_check_memory(self->topology, context));
    self->weighing_due_us = began_us + REST_FACTOR * (gs_clock_steady_us() - began_us + 1);
    return true;
}

/* State may be measured whenever no other thread is committing; one that is will measure it. */
static bool may_go_on(gs_task *task) {
    scheduler *self = ((slot *)task)->owner;
    pthread_mutex_lock(&self->bell->lock);
    bool can_measure = task->in_order || !self->is_committing;
    bool may = !self->has_failed && (!can_measure || weigh_within_chunk(self, &task->context));
    pthread_mutex_unlock(&self->bell->lock);
    return may && !gs_fault_is_raised(task->context.fault);
}

static void *work(void *argument);

/* Not before there is a second chunk, so that small queries start fast. */
static void start_threads(scheduler *self) {
    while (self->worker_count < self->wanted_workers) {
        worker *added = &self->workers[self->worker_count];
        *added = (worker){self, .number = self->worker_count};
        if (pthread_create(&added->thread, NULL, work, added) != 0)
            break; /* fewer threads give the same results */
        self->worker_count++;
    }
}

static void reset_job(slot *free_slot, gs_feed *feed, const worker *me) {
    gs_job *job = &free_slot->job;
    gs_context_reset(&job->task.context);
    job->task.context.worker = me->number;
    job->task.deferred.size = job->task.output.size = 0;
    job->task.in_order = job->is_passed = free_slot->has_turn = false;
    job->chunk.size = job->chunk.count = job->chunk.lines = 0;
    job->chunk.at_end = false;
    job->stretch = (gs_stretch){0};
    job->feed = feed;
    job->task.context.fault = feed->node.fault;
}

/* A replay knows when its records were due. Of other live sources, that can only be bounded. */
static bool claim(const gs_topology *topology, gs_feed *feed, gs_job *job) {
    gs_context *context = &job->task.context;
    context->due_us = context->taken_us = 0;
    if (!feed->is_live)
        return feed->kind->claim(feed, job);
    int64_t asked_us = gs_clock_steady_us();
    /* An inlet is not asked while it is empty, which must not count as time that records waited. */
    int64_t earliest_us = feed->inlet ? gs_inlet_earliest_us(feed->inlet, asked_us) : 0;
    GS_TRY(feed->kind->claim(feed, job));
    context->taken_us = gs_clock_steady_us();
    bool is_pile = PILES_IN_CHUNK * job->chunk.size >= topology->settings->chunk_bytes;
    if (!context->due_us)
        context->due_us = gs_delay_note(&feed->delay, asked_us, context->taken_us, job->chunk.size,
                                        is_pile || atomic_load(&feed->is_starved));
    context->due_us = GS_MAX(context->due_us, earliest_us);
    return true;
}

static void run_job(scheduler *self, worker *me, slot *taken, gs_feed *feed) {
    gs_lane *from = &feed->lane;
    gs_job *job = &taken->job;
    taken->state = RUNNING;
    taken->lane = from;
    job->ticket = from->next_ticket++;
    job->is_last = from->is_sated || (atomic_load(&self->topology->settings->is_stopping) &&
                                      !gs_topology_has_checkpoints(self->topology));
    bool may_wait = gs_feed_may_wait(feed) && !self->topology->settings->barrier_chunks;
    self->waiting += may_wait;
    from->is_claiming = true;
    from->last_claim_us = feed->is_ready ? gs_clock_steady_us() : 0;
    self->under_way++;
    self->claims++;
    me->last = taken;
    taken->user = me->number;
    pthread_mutex_unlock(&self->bell->lock);
    reset_job(taken, feed, me);
    bool is_claimed = !gs_fault_is_raised(feed->node.fault) && claim(self->topology, feed, job);

    pthread_mutex_lock(&self->bell->lock);
    while (self->is_at_barrier)
        pthread_cond_wait(&self->bell->changed, &self->bell->lock);
    self->waiting -= may_wait;
    from->is_claiming = false;
    from->is_exhausted = job->is_last |= !is_claimed;
    if (me->number == 0 && job->ticket == 0 && (!job->is_last || self->open_lanes > 1))
        start_threads(self);
    pthread_cond_broadcast(&self->bell->changed);
    pthread_mutex_unlock(&self->bell->lock);
    taken->has_failed = !is_claimed || !feed->kind->load(feed, job);

    pthread_mutex_lock(&self->bell->lock);
    if (taken->has_turn)
        commit_unlocked(self, me, taken);
    else
        taken->state = READY;
}

static slot *find_ready(const scheduler *self) {
    for (slot *next = self->slots; next < self->slots + self->slot_count; next++)
        if (next->state == READY && has_come_to_turn(next))
            return next;
    return NULL;
}

/* The last slots are needed only when a thread stalls, which may first happen hours into a run. So
 * a run that is not short uses each early on, and then has all the memory that it will want. */
static slot *find_free(const scheduler *self, const worker *me) {
    if (self->claims >= SHORT_RUN_CHUNKS && self->worker_count > 1 &&
        !self->slots[self->slot_count - 1].lane)
        for (slot *next = self->slots;; next++)
            if (!next->lane)
                return next;
    if (me->last && me->last->state == FREE)
        return me->last;
    slot *found = NULL;
    for (slot *next = self->slots; next < self->slots + self->slot_count; next++)
        if (next->state == FREE &&
            (!found || (next->user == me->number && found->user != me->number)))
            found = next;
    return found;
}

static gs_feed *find_feed(scheduler *self) {
    size_t count = self->topology->feed_count;
    for (size_t i = 0; i < count; i++) {
        gs_feed *next = self->topology->feeds[self->next_lane++ % count];
        if (gs_lane_is_due(self->topology, next))
            return next;
    }
    return NULL;
}

/* A source that is waiting for input is not waited for: what it gets comes after the barrier. */
static void pass_barrier(scheduler *self) {
    gs_error error = {0};
    self->is_at_barrier = true;
    pthread_mutex_unlock(&self->bell->lock);
    bool is_passed = gs_barrier_pass(self->topology, &error);
    pthread_mutex_lock(&self->bell->lock);
    self->is_at_barrier = false;
    if (!is_passed)
        fail(self, &error);
    pthread_cond_broadcast(&self->bell->changed);
}

static void release_slot(void *object) {
    gs_job *job = object;
    gs_context_free(&job->task.context);
    gs_buffer_free(&job->task.deferred);
    gs_buffer_free(&job->task.output);
    gs_chunk_free(&job->chunk);
}

/* Takes stock of the feeds: at the start, and after each change. */
static bool survey(scheduler *self) {
    const gs_topology *topology = self->topology;
    size_t wanted = topology->can_change ? topology->settings->threads : topology->workers;
    self->open_lanes = 0;
    for (size_t i = 0; i < topology->feed_count; i++) {
        gs_feed *feed = topology->feeds[i];
        if (!feed->lane.next_ticket)
            feed->lane.last_tick_us = gs_clock_steady_us();
        feed->lane.is_exhausted = feed->has_ended;
        gs_lane_judge(topology, feed);
        self->open_lanes += !feed->has_ended;
        wanted += gs_feed_may_wait(feed) && !feed->has_ended;
    }
    gs_lanes_pace(topology);
    self->wanted_workers = GS_MIN(wanted, topology->workers);
    for (; self->slot_count < self->wanted_workers + SPARE_JOBS; self->slot_count++) {
        slot *next = &self->slots[self->slot_count];
        GS_TRY(gs_arena_own(&self->arena, next, release_slot) &&
               gs_context_init(&next->job.task.context));
        next->owner = self;
        next->job.task.take_turn = take_turn;
        next->job.task.may_go_on = may_go_on;
    }
    return true;
}

static void take_up_change(scheduler *self) {
    gs_topology *topology = self->topology;
    if (topology->has_change_failed || !survey(self))
        fail(self, &topology->change_error);
    else
        start_threads(self);
    topology->pause = GS_FLOWING;
    pthread_cond_broadcast(&self->bell->changed);
}

/* A topology that can change outlasts its feeds. While it is paused, those are not to be read. */
static bool has_work(const scheduler *self) {
    const gs_topology *topology = self->topology;
    GS_TRY(!self->has_failed);
    if (self->under_way || self->is_at_barrier || topology->pause != GS_FLOWING)
        return true;
    if (atomic_load(&topology->settings->is_stopping))
        return self->open_lanes && !gs_topology_has_checkpoints(topology);
    return self->open_lanes || topology->can_change;
}

/* Nothing rings for a quiet queue's turn, a barrier's time, or a stop from a signal handler. */
static void rest(scheduler *self) {
    gs_bell_wait_until(self->bell, gs_deadline_after(GS_QUIET_TURN_MS / 2));
}

static void take_step(scheduler *self, worker *me) {
    gs_topology *topology = self->topology;
    bool can_flow = !self->is_at_barrier && topology->pause != GS_PAUSED;
    slot *next = find_ready(self);
    gs_feed *feed;
    if (next) {
        self->is_committing = true;
        commit_unlocked(self, me, next);
    } else if (topology->pause == GS_CHANGED) {
        take_up_change(self);
    } else if (can_flow && topology->pause == GS_PAUSE_WANTED && !self->under_way) {
        topology->pause = GS_PAUSED;
        pthread_cond_broadcast(&self->bell->changed);
    } else if (can_flow && gs_barrier_is_due(topology, self->under_way)) {
        (self->under_way == self->waiting ? pass_barrier : rest)(self);
    } else if (can_flow && (next = find_free(self, me)) && (feed = find_feed(self))) {
        run_job(self, me, next, feed);
    } else {
        rest(self);
    }
}

static _Thread_local const gs_settings *employer;

bool gs_thread_works_for(const gs_settings *settings) {
    return employer == settings;
}

static void *work(void *argument) {
    worker *me = argument;
    scheduler *self = me->owner;
    const gs_settings *outer = employer;
    employer = self->topology->settings;
    pthread_mutex_lock(&self->bell->lock);
    while (has_work(self))
        take_step(self, me);
    pthread_cond_broadcast(&self->bell->changed);
    pthread_mutex_unlock(&self->bell->lock);
    employer = outer;
    return NULL;
}

bool gs_topology_schedule(gs_topology *topology, gs_error *error) {
    gs_bell own = GS_BELL_INIT;
    scheduler self = {topology, topology->settings->bell ? topology->settings->bell : &own,
                      .worker_count = 1};
    /* One that can change begins with a change. */
    self.has_failed =
        !(self.slots = GS_ZEROED(&self.arena, slot, topology->workers + SPARE_JOBS)) ||
        !(self.workers = GS_ZEROED(&self.arena, worker, topology->workers)) ||
        (!topology->can_change && !survey(&self));
    topology->barriers.ended_us = gs_clock_steady_us();
    if (!self.has_failed) {
        self.workers[0].owner = &self;
        work(&self.workers[0]);
    }
    for (size_t i = 1; i < self.worker_count; i++)
        pthread_join(self.workers[i].thread, NULL);
    gs_arena_free(&self.turn_slice);
    gs_arena_free(&self.arena);
    if (self.has_failed)
        *error = self.error;
    return !self.has_failed && gs_barrier_finish(topology, error);
}
