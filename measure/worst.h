/* The longest single waits of a session, or of its part since the last session_collect(). */
#pragma once

#include "bpf/long_waits.h"
#include "measure/source.h"

/* Takes in those that have ended since the last call, and adds them all to @ended. */
void worst_take(struct session *session, struct long_wait_list *ended);
/* The longest that may be in the next recording, of those that ended after @since_ns; or 0. */
uint64_t worst_longest_ns(const struct session *session, uint64_t since_ns);
/* After record_rows(). */
void worst_record(struct session *session, struct record_job *job);
/* Forgets them all. */
void worst_clear(struct session *session);
