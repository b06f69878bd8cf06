/*
 * Printing that all commands share. Results go to stdout, everything else to stderr. While signals
 * are deferred, only output_line() waits for a reader: the others queue what it does not take.
 */
#pragma once

#include "util/error.h"
#include "util/json.h"

/* Sends the log to stderr. */
void output_start(bool verbose);
/* Prints one line of a result, and its newline, with control characters made harmless. */
_printf_(1, 2) void output_line(const char *format, ...);
void output_json(struct json_object *document);
void output_error(const struct error *err);
/* Prints a result as it is. */
void output_text(const char *text);
/* Prints to stderr as it is, or not at all if the reader is behind. */
void output_status(const char *text);

/* Writes as much of the queues as goes without waiting. */
void output_continue(void);
bool output_is_behind(void);
bool output_has_failed(void);
/* Waits for the result's reader, as in util/stream.h. Returns how many lines it gave up on. */
size_t output_drain(int patience_ms);
/* Waits likewise, and fails if any of the result could not be written. */
struct error *output_finish(void);
void output_finish_messages(void);
/* Says so and exits. */
void output_out_of_memory(void);

/* "" or "s" */
const char *plural(uint64_t count);
