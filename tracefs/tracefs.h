/* The mounted tracefs. Only the files in this directory touch it. */
#pragma once

#include "util/error.h"
#include "util/text.h"

struct tracefs;

/* Fails, with the hint, when it is not mounted, not ours to use, or locked down. */
struct error *tracefs_open(struct tracefs **tracefs);
void tracefs_close(struct tracefs *tracefs);
DEFINE_CLEANUP(struct tracefs *, tracefs_close)

const char *tracefs_path(const struct tracefs *tracefs);
/* Paths are relative to the mount. */
_printf_(2, 3) bool tracefs_has(const struct tracefs *tracefs, const char *format, ...);
_printf_(3, 4) struct error *tracefs_read(const struct tracefs *tracefs, struct text *into,
					  const char *format, ...);
/* What perf_event_open() calls the event. */
struct error *tracefs_event_id(const struct tracefs *tracefs, const char *group, const char *name,
			       uint64_t *id);
/* Adds the ftrace instances in which the event is enabled; "" is the top one. */
void tracefs_event_instances(const struct tracefs *tracefs, const char *group, const char *name,
			     struct strings *instances);

/*
 * Marks a number below 2^63 as in use, for all namespaces to see, until the descriptor that it
 * returns is closed. -1 on failure.
 */
int tracefs_mark(const struct tracefs *tracefs, uint64_t number);
bool tracefs_is_marked(const struct tracefs *tracefs, uint64_t number);

/* The lockdown mode in force ("integrity", "confidentiality"), or NULL. The caller frees it. */
char *kernel_lockdown(void);
/* If @err is a refusal of permission, adds its likely cause and hint. Returns @err. */
_error_ struct error *tracefs_explain_denial(struct error *err);
