/* A plan: the probes that some SPECs come to. Making one reads, and changes nothing. */
#pragma once

#include "probe/target.h"
#include "util/map.h"

/* The probes that can share one event. */
struct planned_event {
	char *group;
	char *name;   /* the one it should have; plan_name_events() says what it gets */
	char *fields; /* the names and types of its arguments */
	bool named_by_user;
	bool overflow;	/* it holds copies that the kernel cannot join to an earlier event's */
	size_t request; /* which SPEC it is for */
	struct probe_list probes;
	size_t added; /* how many of them plan_apply() placed; the rest were there */
};

/* A copy that gets no probe, or an argument that a copy lacks. */
struct skip {
	char *symbol;
	uint64_t offset;
	char *module;
	char *reason;
	bool partly; /* it is probed, but without an argument */
};

struct plan {
	ARRAY(struct planned_event) events;
	ARRAY(struct skip) skipped;
	struct probe_list replaced; /* stale probes that are in the way */
	struct strings warnings;    /* for the user, each once */
	size_t limit;		    /* of one SPEC's places; 0 for PLACE_LIMIT */
	size_t requests;
	struct map first_events; /* of the current request, by name */
	struct map locations;	 /* that each planned event has */
};

void plan_free(struct plan *plan);
#define _plan_ _cleanup_(plan_free)

/* Fails if the SPEC comes to no probe at all. */
struct error *plan_add_spec(struct plan *plan, struct target *target, const struct spec *spec);
/* Gives each event its name. What @existing already has keeps its name and its state. */
struct error *plan_name_events(struct plan *plan, const struct probe_list *existing, bool force);

/* The steps of plan_add_spec(), for planners of other kinds. */

/* What follows is for another SPEC. Each must end up with at least one probe. */
void plan_begin_request(struct plan *plan);
/* Makes a probe without arguments or event, or says why the place can have none. */
struct error *probe_for_place(struct target *target, const struct place *place, bool is_return,
			      struct probe *probe, struct reach *reach);
/* Moves @probe into the event for @name, which may be any text. @group is NULL for lprobe's. */
void plan_add_probe(struct plan *plan, const char *group, const char *name, bool named_by_user,
		    struct probe *probe);
struct skip *plan_skip(struct plan *plan, const struct place *place, const char *reason);
/* A valid event name made from any text, and @suffix. The caller frees it. */
char *event_name_from(const char *text, const char *suffix);
/* For each of that many return probes. */
unsigned int return_slots_among(size_t probes);
