/* Warns of a field that is read in one way, though its author may have meant another. */
#include "base/number.h"
#include "format/cell.h"
#include "format/csv.h"

typedef struct {
    const gs_csv_dialect *dialect;
    const gs_decoding *decoding;
    gs_text record;
    gs_context *context;
} field_reading;

/* A spreadsheet saves a number of 12 digits or more as it shows it, like 1.23457E+15. */
static bool warn_of_lost_digits(const field_reading *work, gs_text text) {
    enum { KEPT_DIGITS = 6, FIRST_POWER = 11, LAST_POWER = 19 };
    const gs_field *field = work->decoding->field;
    int64_t power;
    if (text.size < sizeof "1.1E+11" - 1 || text.size > KEPT_DIGITS + sizeof ".E+11" - 1 ||
        memcmp(text.data + text.size - 4, "E+", 2) != 0 || field->flags & GS_FIELD_DECLARED ||
        work->decoding->type == GS_TEXT ||
        !gs_parse_int((gs_text){text.data + text.size - 2, 2}, &power) || power < FIRST_POWER ||
        power > LAST_POWER)
        return true;
    return gs_context_report(work->context, GS_FINDING_DOUBT, work->record,
                             "column %s has %s, as a spreadsheet cuts long numbers short; save "
                             "them with all their digits, or accept them with types = '%s double'",
                             field->name, gs_quote(text).string, field->name);
}

/* Telephone numbers have ten digits or more. Shorter ones may be signed millionths of a degree. */
static bool warn_of_lost_plus(const field_reading *work, gs_text text) {
    enum { FEWEST_DIGITS = 10, MOST_DIGITS = 15 };
    const gs_field *field = work->decoding->field;
    gs_type type = work->decoding->type;
    if (text.size <= FEWEST_DIGITS || text.size > MOST_DIGITS + 1 || text.data[0] != '+' ||
        text.data[1] == '0' || field->flags & GS_FIELD_DECLARED || type != field->type ||
        (!gs_type_is_number(type) && type != GS_VARIANT) || !gs_parse_int(text, &(int64_t){0}))
        return true;
    return gs_context_report(work->context, GS_FINDING_DOUBT, work->record,
                             "column %s has %s, which is read as a number and loses its plus; set "
                             "types = '%s text' to keep it, or '%s integer'",
                             field->name, gs_quote(text).string, field->name, field->name);
}

/* A batch decodes a column once for all its uses, so the use may spare a warning, but must never
 * decide a value. */
bool gs_csv_minds_padding(const gs_decoding *decoding) {
    const gs_field *field = decoding->field;
    return gs_type_is_number(field->type) && decoding->type == field->type &&
           !(field->flags & GS_FIELD_DECLARED) &&
           (!decoding->is_quantity || gs_field_looks(field) == GS_INT);
}

/* A code makes a column text if it is among its first values, but a later one cannot. A short one
 * is more often a month or a clock reading like 0530, which NULL would lose. */
bool gs_csv_is_late_code(const gs_decoding *decoding, gs_text text) {
    return gs_csv_minds_padding(decoding) && gs_field_looks(decoding->field) == GS_INT &&
           gs_cell_is_padded(text) && gs_text_trim(text).size > sizeof "0530" - 1;
}

static bool warn_of_lost_zero(const field_reading *work, gs_text text) {
    const gs_field *field = work->decoding->field;
    if (!gs_csv_minds_padding(work->decoding) || !gs_cell_is_padded(text))
        return true;
    return gs_context_report(work->context, GS_FINDING_DOUBT, work->record,
                             "column %s is read as numbers, like its first values, so %s loses its "
                             "leading zero; set types = '%s text' to keep it, or '%s %s'",
                             field->name, gs_quote(text).string, field->name, field->name,
                             gs_type_name(field->type));
}

static bool warn_of_empty_quotes(const field_reading *work) {
    const gs_field *field = work->decoding->field;
    gs_type looks = gs_field_looks(field), type = work->decoding->type;
    return !work->dialect->may_quote_nulls || field->flags & GS_FIELD_DECLARED ||
           (type != GS_TEXT &&
            (type != GS_VARIANT || gs_type_is_number(looks) || looks == GS_BOOL)) ||
           gs_context_report(work->context, GS_FINDING_DOUBT, work->record,
                             "in column %s, \"\" is read as empty text; types = '%s text' says so, "
                             "and null = '' reads it as missing",
                             field->name, field->name);
}

bool gs_csv_doubt(const gs_csv_dialect *dialect, const gs_decoding *decoding, gs_text text,
                  gs_text record, gs_context *context) {
    field_reading work = {dialect, decoding, record, context};
    if (!text.size)
        return warn_of_empty_quotes(&work);
    return warn_of_lost_digits(&work, text) && warn_of_lost_plus(&work, text) &&
           warn_of_lost_zero(&work, text);
}
