/*
 * Waits that have not ended: those that the programs saw begin, and those of the tasks that were
 * already blocked at the start, which fire no tracepoint.
 */
#pragma once

#include "measure/source.h"

/* Before loading. */
void blocked_prepare(struct session *session);
/* Just before counting starts. */
void blocked_start(struct session *session);
void blocked_tick(struct session *session);
/* Looks at the locks and their owners now, while they are still waited for. */
void blocked_observe(struct session *session, const struct snapshot *snapshot);
/* Adds what was last observed. */
void blocked_record(struct session *session, struct record_job *job);
void blocked_free(struct open_waits *blocked);
