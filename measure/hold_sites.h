/* The probes of the sets that `add --locks` placed, as the points and sites that BPF counts. */
#pragma once

#include "bpf/holds.h"
#include "measure/source.h"

/* One probe of a set. */
struct hold_probe {
	struct probe *probe; /* the session's */
	uint32_t point;	     /* 0 for a return probe */
	bool dropped;
	struct rate_watch rate; /* of a return probe */
	/* The kernel's counts, when counting began. */
	uint64_t hits_before, missed_before;
};

/* One instruction, which several sets may probe. */
struct point_plan {
	struct hold_point shared;
	const struct probe *probe; /* the one that says most about it */
	uint32_t copies;
	struct rate_watch rate;
	uint64_t hits_before, missed;
};

struct site_plan {
	struct hold_site shared;
	const struct probe *probe;
	uint32_t point;
	struct hold_probe *return_probe; /* for a tail call */
	bool too_fast;
	char *note; /* why it is not measured in full */
};

/* Points and sites are numbered from 1. */
struct hold_plan {
	struct {
		ARRAY_OF(struct hold_probe);
	} probes; /* those of one event adjoin */
	struct {
		ARRAY_OF(struct point_plan);
	} points;
	struct {
		ARRAY_OF(struct site_plan);
	} sites;
};

void hold_plan_make(struct probe_list *probes, bool realtime, struct hold_plan *plan);
void hold_plan_free(struct hold_plan *plan);
/* Why the probe's hits cannot be used, or NULL. */
const char *hold_probe_refusal(const struct probe *probe);
/* Whether the unlock at @release may be what ends a hold of @site. */
bool site_may_end_at(const struct site_plan *site, const struct probe *release);
/* Takes @note over. The first one stays. */
void site_add_note(struct site_plan *site, char *note);

/* Adds a site's figures to @recording. @usual_cost_ns stands in when the site has no cost. */
void site_record(struct session *session, const struct hold_plan *plan,
		 const struct site_plan *site, const struct hold_site *counts,
		 uint64_t usual_cost_ns, struct recording *recording);
