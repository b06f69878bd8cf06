/* Printing that all commands share. Results go to stdout, everything else to stderr. */
#pragma once

#include "util/error.h"
#include "util/json.h"

/* Sends the log to stderr. */
void output_start(bool verbose);
/* Prints one line of a result, and its newline, with control characters made harmless. */
_printf_(1, 2) void output_line(const char *format, ...);
void output_json(struct json_object *document);
void output_error(const struct error *err);
/* Fails if any of the result could not be written. */
struct error *output_finish(void);
/* "" or "s" */
const char *plural(uint64_t count);
