/* Dynamic events: defining, listing and removing kprobes and uprobes. */
#pragma once

#include "tracefs/tracefs.h"

/* The kernel's limits. */
#define EVENT_NAME_MAX 63
#define EVENT_ARGUMENTS_MAX 128
#define ARGUMENT_NAME_MAX 32
#define RETURN_SLOTS_MAX 4096

enum probe_kind {
	KPROBE,
	UPROBE,
};

/* One line of kprobe_events or uprobe_events. An event has one for each of its places. */
struct definition {
	enum probe_kind kind;
	bool is_return;
	char *group;
	char *name;
	char *location;	 /* [MODULE:]SYMBOL[+OFFSET], a hashed address, or PATH:OFFSET[(SEMAPHORE)]
			  */
	char *arguments; /* "" if none */
	char *line;	 /* all of it */
	uint64_t hits;
	uint64_t missed;
};

struct definition_list {
	ARRAY_OF(struct definition);
};

/* Fails, with the reason, unless the kernel can make probes of this kind. */
struct error *dynamic_check(const struct tracefs *tracefs, enum probe_kind kind);
/* Adds everybody's definitions, with their counts. */
struct error *dynamic_list(const struct tracefs *tracefs, struct definition_list *list);
/*
 * Writes one definition, unless a deferred signal has come. An error has the kernel's errno, and
 * its own words where it gave any.
 */
struct error *dynamic_define(const struct tracefs *tracefs, enum probe_kind kind, const char *line);
/* Removes an event, or with @location one place of it. That it is already gone is no error. */
struct error *dynamic_remove(const struct tracefs *tracefs, enum probe_kind kind, const char *group,
			     const char *name, const char *location);

/* Adds the lines of a listing. @text is cut up. */
void definitions_parse(enum probe_kind kind, char *text, struct definition_list *list);
/* Gives the counts of a profile to the definitions from @first on. False unless they line up. */
bool definitions_add_counts(char *profile, struct definition_list *list, size_t first);
void definitions_free(struct definition_list *list);
/* Whether the kernel takes @name for a group or an event. */
bool event_name_is_valid(const char *name);
/* Whether it is the one that was defined at @location, which the kernel spells in its own way. */
bool definition_is_at(const struct definition *definition, const char *location);
