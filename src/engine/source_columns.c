/* The columns of a source's batch: stored fields, `geom` and `event_time`. */
#include "base/sort.h"
#include "engine/source_link.h"
#include "format/cell.h"
#include "format/json.h"
#include "record/convert.h"

#include <math.h>

static gs_job *job_of(const gs_batch *batch) {
    return (gs_job *)batch->owner;
}

static gs_source *source_of(const gs_batch *batch) {
    return (gs_source *)job_of(batch)->feed;
}

/* The source whose leaves say where the position and the time are. */
static const gs_source *guide_of(const gs_batch *batch) {
    return source_of(batch)->link ? gs_delivery_of(job_of(batch))->reading->guide
                                  : source_of(batch);
}

static gs_text record_at(const gs_batch *batch, size_t row) {
    return gs_chunk_record(&job_of(batch)->chunk, row);
}

static gs_decoding decoding_for(const gs_source *source, gs_request request, gs_time_style style) {
    const gs_field *field = &source->stored.fields[request.column];
    return (gs_decoding){field,
                         request.type != GS_NULL ? request.type : field->type,
                         style,
                         gs_option_text(source->spec.options, "null", NULL),
                         .rows = request.rows,
                         .count = request.count,
                         .is_quantity = request.is_quantity};
}

static const gs_layout *layout_of(const gs_batch *batch) {
    if (source_of(batch)->link)
        return gs_delivery_of(job_of(batch))->layout;
    return &source_of(batch)->parts[job_of(batch)->stretch.partition].layout;
}

static gs_column *decode(gs_batch *batch, const gs_decoding *decoding, gs_context *context) {
    gs_job *job = job_of(batch);
    const gs_layout *layout = layout_of(batch);
    return layout->format->decode(layout, &job->chunk, decoding, context);
}

static gs_column *decode_nested(gs_batch *batch, const gs_leaf *leaf, gs_decoding decoding,
                                gs_context *context) {
    gs_request request = {leaf->column, .rows = decoding.rows, .count = decoding.count};
    gs_decoding whole = decoding_for(guide_of(batch), request, decoding.style);
    const gs_column *outer = guide_of(batch)->is_guide ? decode(batch, &whole, context)
                                                       : gs_batch_take(batch, request, context);
    gs_column *out = gs_column_new(context->arena, decoding.type, decoding.count);
    GS_TRY(outer && out);
    decoding.field = &(gs_field){leaf->name, .type = GS_VARIANT};
    for (size_t i = 0; i < decoding.count; i++) {
        gs_value value = gs_column_get(outer, i);
        gs_text json = gs_json_follow(value.type == GS_JSON ? value.text : (gs_text){0},
                                      leaf->steps, leaf->step_count);
        GS_TRY(gs_cell_store_json(&decoding, json, record_at(batch, gs_decoding_row(&decoding, i)),
                                  out, i, context));
    }
    return out;
}

/* The caller may change what it gets, after own_points(). */
static gs_column *decode_leaf(gs_batch *batch, const gs_leaf *leaf, gs_request request,
                              gs_time_style style, gs_context *context) {
    request.column = leaf->column;
    gs_decoding decoding = decoding_for(guide_of(batch), request, style);
    if (!leaf->step_count)
        return decode(batch, &decoding, context);
    const gs_layout *layout = layout_of(batch);
    if (!layout->format->decode_path)
        return decode_nested(batch, leaf, decoding, context);
    return layout->format->decode_path(layout, &job_of(batch)->chunk, &decoding,
                                       (gs_json_path){leaf->name, leaf->steps, leaf->step_count},
                                       context);
}

/* An Arrow table lends its numbers. */
static bool own_points(const gs_batch *batch, gs_column *points, gs_arena *arena) {
    if (!source_of(batch)->arrow)
        return true;
    size_t count = points->count;
    double *both = GS_ARRAY(arena, double, 2 * count);
    GS_TRY(both);
    points->x = memcpy(both, points->x, count * sizeof *both);
    points->y = memcpy(both + count, points->y, count * sizeof *both);
    return true;
}

typedef struct {
    gs_batch *batch;
    gs_request request;
    gs_column *out;
    const gs_column *original; /* before any conversion */
    gs_crs *converter;
    gs_position_counts counts;
    gs_context *context;
} placing;

static bool refuse_position(placing *work, size_t i) {
    const gs_source *source = source_of(work->batch);
    gs_context *context = work->context;
    work->counts.out_of_range++;
    return gs_context_report(context, GS_FINDING_BAD_VALUE,
                             record_at(work->batch, gs_request_row(work->request, i)),
                             source->crs_name ? "the position %s cannot be converted from crs %s"
                                              : "the position %s is out of range%s",
                             gs_value_quote(gs_column_get(work->original, i)).string,
                             source->crs_name ? source->crs_name : " for longitude and latitude") &&
           gs_column_set(context->arena, work->out, i, GS_NULL_VALUE);
}

static bool settle_shape(placing *work, size_t i) {
    gs_context *context = work->context;
    gs_geometry shape = gs_column_geometry(work->out, i);
    bool converted = true;
    GS_TRY(!work->converter || gs_crs_convert(work->converter, context->arena, &shape, &converted));
    if (!converted || !gs_geometry_in_range(shape))
        return refuse_position(work, i);
    work->counts.in_range++;
    gs_repair repair = {0};
    gs_error cause;
    gs_error_clear(&cause);
    gs_text record = record_at(work->batch, gs_request_row(work->request, i));
    if (!gs_geos_settle(context->geos, source_of(work->batch)->antimeridian, context->arena, &shape,
                        &repair, &cause))
        return cause.code &&
               gs_context_report(
                   context, repair.ambiguous ? GS_FINDING_FATAL : GS_FINDING_BAD_VALUE, record,
                   "%s%s", cause.message,
                   repair.ambiguous ? "; say what it means with antimeridian = 'cross' or 'planar'"
                                    : "") &&
               gs_column_set(context->arena, work->out, i, GS_NULL_VALUE);
    if (repair.problem[0])
        GS_TRY(gs_context_report(context, GS_FINDING_WARNING, record,
                                 "repaired an invalid shape: %s", repair.problem));
    return gs_column_set(context->arena, work->out, i, gs_value_of_geometry(shape));
}

static bool settle_point(placing *work, size_t i) {
    if (work->original->x[i] == 0 && work->original->y[i] == 0) {
        work->counts.at_null_island++;
        if (source_of(work->batch)->drops_null_island)
            return gs_column_set(work->context->arena, work->out, i, GS_NULL_VALUE);
    } else if (gs_position_in_range(work->out->x[i], work->out->y[i])) {
        work->counts.in_range++;
    }
    return gs_position_in_range(work->out->x[i], work->out->y[i]) || refuse_position(work, i);
}

GS_VECTORISED static size_t count_ordinary(const double *x, const double *y, size_t count) {
    int64_t ordinary = 0;
    for (size_t i = 0; i < count; i++)
        ordinary += (fabs(x[i]) <= 180) & (fabs(y[i]) <= 90) & ((x[i] != 0) | (y[i] != 0));
    return (size_t)ordinary;
}

static bool convert_points(placing *work) {
    gs_source *source = source_of(work->batch);
    gs_context *context = work->context;
    gs_crs **converter = &source->converters[context->worker];
    GS_TRY(*converter || (*converter = gs_crs_new(source->crs_name, &context->error)));
    work->converter = *converter;
    const uint32_t *rows = gs_row_numbers(context->arena, work->out->count);
    GS_TRY(rows &&
           (work->original = gs_column_gather(context->arena, work->out, rows, work->out->count)));
    gs_crs_convert_points(*converter, work->out->x, work->out->y, work->out->count);
    return true;
}

/* Brings geometries to WGS84, checks their range and makes shapes fit for use. */
static const gs_column *settle(gs_batch *batch, gs_request request, gs_column *out,
                               gs_context *context) {
    GS_TRY(out);
    const gs_source *source = source_of(batch);
    placing work = {batch, request, out, out, .context = context};
    bool is_ordinary = !source->crs_name && !out->shapes && !out->nulls &&
                       count_ordinary(out->x, out->y, out->count) == out->count;
    GS_TRY(is_ordinary || own_points(batch, out, context->arena));
    if (source->crs_name)
        GS_TRY(convert_points(&work));
    work.counts.in_range = is_ordinary ? out->count : 0;
    for (size_t i = 0; !is_ordinary && i < out->count; i++) {
        if (gs_column_is_null(out, i))
            out->x[i] = out->y[i] = 0;
        else
            GS_TRY((out->shapes && out->shapes[i].size ? settle_shape : settle_point)(&work, i));
    }
    if (request.column == source->geom_column) {
        gs_position_counts *counts = &job_of(batch)->stretch.positions;
        counts->in_range += work.counts.in_range;
        counts->out_of_range += work.counts.out_of_range;
        counts->at_null_island += work.counts.at_null_island;
    }
    return out;
}

static gs_column *decode_position(gs_batch *batch, gs_request request, gs_context *context) {
    const gs_source *source = guide_of(batch);
    if (!source->shape && !source->lon)
        return gs_column_nulls(context->arena, GS_GEOMETRY, request.count);
    request.type = source->shape ? GS_GEOMETRY : GS_DOUBLE;
    request.is_quantity = true;
    if (source->shape)
        return decode_leaf(batch, source->shape, request, source->style, context);
    gs_column *points = decode_leaf(batch, source->lon, request, source->style, context);
    gs_column *lat =
        points ? decode_leaf(batch, source->lat, request, source->style, context) : NULL;
    GS_TRY(lat);
    points->type = GS_GEOMETRY;
    points->y = lat->reals;
    GS_TRY(!lat->nulls || own_points(batch, points, context->arena));
    for (size_t i = 0; lat->nulls && i < request.count; i++)
        GS_TRY(!lat->nulls[i] || gs_column_set(context->arena, points, i, GS_NULL_VALUE));
    return points;
}

/* Seconds that are read as milliseconds, and so on, fall in the first weeks of 1970. */
static bool refuse_coarser_units(gs_batch *batch, gs_request request, gs_column *times,
                                 gs_context *context) {
    const gs_source *source = guide_of(batch);
    for (size_t i = 0; i < request.count; i++)
        if (GS_UNLIKELY((uint64_t)times->integers[i] - 1 < 48 * GS_DAY_US) &&
            !gs_column_is_null(times, i))
            GS_TRY(gs_context_report(context, GS_FINDING_BAD_VALUE,
                                     record_at(batch, gs_request_row(request, i)),
                                     "the number in column %s is far too small for %s, the unit of "
                                     "its first values; read each unit with its own time_format",
                                     source->time->name, source->time_style.format) &&
                   gs_column_set(context->arena, times, i, GS_NULL_VALUE));
    return true;
}

static const gs_column *decode_time(gs_batch *batch, gs_request request, gs_context *context) {
    const gs_source *source = guide_of(batch);
    const gs_leaf *time = source->time;
    if (!time)
        return gs_column_repeat(context->arena, GS_TIMESTAMP,
                                gs_value_integral(GS_TIMESTAMP, job_of(batch)->stretch.arrival_us),
                                request.count);
    if (!source->is_guide && !time->step_count && time->column != source->time_column &&
        source->stored.fields[time->column].type == GS_TIMESTAMP &&
        source->styles[time->column].format == source->time_style.format)
        return gs_batch_take(
            batch, (gs_request){time->column, .rows = request.rows, .count = request.count},
            context);
    request.type = GS_TIMESTAMP;
    gs_column *times = decode_leaf(batch, time, request, source->time_style, context);
    GS_TRY(times &&
           (!source->has_guessed_unit || refuse_coarser_units(batch, request, times, context)));
    return times;
}

GS_VECTORISED static const gs_column *identities(gs_batch *batch, gs_request request,
                                                 gs_arena *arena) {
    const gs_job *job = job_of(batch);
    gs_column *out = gs_column_new(arena, GS_INT, request.count);
    GS_TRY(out);
    int64_t base =
        (int64_t)(((uint64_t)job->stretch.partition << GS_OFFSET_BITS) + job->stretch.offset);
    int64_t *restrict values = out->integers;
    const uint32_t *starts = job->chunk.starts;
    /* As one loop, it would be compiled to gather even when all rows are asked for. */
    for (size_t i = 0; !request.rows && i < request.count; i++)
        values[i] = base + starts[i];
    for (size_t i = 0; request.rows && i < request.count; i++)
        values[i] = base + starts[request.rows[i]];
    return out;
}

static const gs_column *message_identities(gs_batch *batch, gs_request request, gs_arena *arena) {
    const gs_job *job = job_of(batch);
    gs_column *out = gs_column_new(arena, GS_INT, request.count);
    GS_TRY(out);
    for (size_t i = 0; i < request.count; i++) {
        uint32_t row = gs_request_row(request, i);
        const gs_envelope *envelope = gs_delivery_of(job)->envelopes[row];
        out->integers[i] = (int64_t)(envelope->identity + job->chunk.starts[row] - envelope->start);
    }
    return out;
}

static const gs_column *metadata(gs_batch *batch, gs_request request, gs_arena *arena) {
    const gs_source *source = source_of(batch);
    if (source->link)
        return gs_link_source_metadata(job_of(batch), request, arena);
    gs_value name;
    gs_text path = gs_text_of(source->parts[job_of(batch)->stretch.partition].name);
    GS_TRY(gs_value_of_label(path, arena, &name));
    return gs_column_repeat(arena, GS_TEXT, name, request.count);
}

static const gs_column *watermarks(gs_batch *batch, gs_request request, gs_arena *arena) {
    const gs_column *all = job_of(batch)->stretch.watermarks;
    if (!all)
        return gs_column_repeat(arena, GS_INT, gs_value_integral(GS_INT, INT64_MIN), request.count);
    return request.rows ? gs_column_gather(arena, all, request.rows, request.count) : all;
}

/* Whether `geom` is read from this column and is wanted too, so that one parsing serves both. */
static bool is_also_geom(const gs_source *source, int column) {
    return !source->link && source->shape && !source->shape->step_count &&
           source->shape->column == column && source->feed.node.needed[source->geom_column];
}

static const gs_column *fill(gs_batch *batch, gs_request request, gs_context *context) {
    const gs_source *source = source_of(batch);
    if (request.column == GS_ROW_IDENTITY)
        return (source->link ? message_identities : identities)(batch, request, context->arena);
    if (request.column == GS_ROW_WATERMARK)
        return watermarks(batch, request, context->arena);
    if (source->first_metadata && request.column >= source->first_metadata)
        return metadata(batch, request, context->arena);
    if (request.column == source->time_column)
        return decode_time(batch, request, context);
    if (request.column == source->geom_column)
        return settle(batch, request, decode_position(batch, request, context), context);
    const gs_field *field = &source->feed.node.schema.fields[request.column];
    if (field->flags & GS_FIELD_FEATURE)
        return decode(
            batch, &(gs_decoding){field, GS_VARIANT, .rows = request.rows, .count = request.count},
            context);
    /* CAST makes a geometry of whatever it is given, without this source's options. */
    if (request.type == GS_GEOMETRY)
        request.type = GS_NULL;
    gs_decoding decoding = decoding_for(source, request, source->styles[request.column]);
    if (decoding.type == GS_GEOMETRY && is_also_geom(source, request.column)) {
        request.column = source->geom_column;
        return gs_batch_take(batch, request, context);
    }
    gs_column *column = decode(batch, &decoding, context);
    GS_TRY(column && gs_source_watch(source_of(batch), layout_of(batch), &job_of(batch)->chunk,
                                     request, column, context));
    return decoding.type == GS_GEOMETRY ? settle(batch, request, column, context) : column;
}

gs_batch *gs_source_batch(gs_job *job) {
    gs_batch *batch = gs_batch_root(&job->task.context, job->chunk.count, fill, job);
    GS_TRY(batch);
    batch->record = record_at;
    batch->fills_once = true;
    return batch;
}
