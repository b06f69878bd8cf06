/* Writing CSV fields. Each adds its own comma, and csv_end_line() replaces the last. */
#pragma once

#include "util/text.h"

/* Printable, quoted where needed, and never a spreadsheet formula. NULL is an empty field. */
void csv_add_text(struct text *out, const char *value);
void csv_add_number(struct text *out, bool known, uint64_t value);
void csv_end_line(struct text *out);
