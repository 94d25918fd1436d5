/* Tells dates and times in spellings that are not read without a time_format from other text. */
#ifndef GS_FORMAT_TIME_LIKENESS_H
#define GS_FORMAT_TIME_LIKENESS_H

#include "base/text.h"

/* Like 1/31/16, 31. Mai 2016 or 2016-01-31 12:00 CST. */
bool gs_resembles_time(gs_text text);
/* Like 20160131. */
bool gs_resembles_date(int64_t number);

#endif
