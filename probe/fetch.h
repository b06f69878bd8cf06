/* Turns a SPEC's arguments into what tracefs fetches at one place. */
#pragma once

#include "probe/target.h"

struct variable;

/* Set the first four members, add each argument, then finish. */
struct fetcher {
	struct target *target;
	const struct place *place;
	const struct reach *reach;
	struct probe *probe;
	struct strings names;
	struct text arguments, signed_fields, text_fields, meanings;
	struct strings omitted; /* what $params and $vars had to leave out, and why */
};

/* Whether the result is written $retval. At an entry, that marks what a timed call reads last. */
static inline bool fetcher_spells_result(const struct fetcher *fetcher)
{
	return fetcher->reach->by_own_name || !fetcher->probe->is_return;
}

struct error *fetcher_add(struct fetcher *fetcher, const struct argument *argument);
/* Whether the variable, or with NULL the result, could be added; or for a struct, some of it. */
struct error *fetcher_check(struct fetcher *fetcher, const struct variable *variable);
/* Adds all that a USDT marker passes, as arg1, arg2 and so on. */
void fetcher_add_marker(struct fetcher *fetcher);
/* Adds the arguments to the probe's own. */
struct error *fetcher_finish(struct fetcher *fetcher);
void fetcher_free(struct fetcher *fetcher);

/* Makes strings of the arrays of char that @filter, if any, may compare. False if none is. */
bool probe_fetch_for_filter(struct probe *probe, const char *filter);
