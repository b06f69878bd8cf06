/*
 * Measuring until one wait passes a time. All but the last seconds are thrown away as it goes, so
 * it can run for days.
 */
#pragma once

#include "measure/session.h"

/* Zeroed but for the first two, it is ready. The session needs the option `renews`. */
struct until_wait {
	struct session *session;
	uint64_t wait_ns;

	/* The rest is its own. */
	struct recording *previous, *earlier; /* the two parts before the session's present one */
	uint64_t judged_ns;		      /* no wait had passed the time until then */
	uint64_t passed_ns;		      /* when one was found that had, or 0 */
	uint64_t next_look_ns, next_judgement_ns;
	bool part_must_go_on; /* it has the start of a wait that may yet pass */
};

/* Call it after each session_tick(). Sets @over when the run should end. */
struct error *until_wait_tick(struct until_wait *until, bool *over);
/* Once the session has stopped: the last seconds, with a note on why it ended. */
struct error *until_wait_record(struct until_wait *until, struct recording **recording);
void until_wait_free(struct until_wait *until);
