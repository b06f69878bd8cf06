/* Between the live session and analysis/: taking a snapshot, and making a recording of it. */
#pragma once

#include "measure/source.h"

/* Makes the session's symbolizer and analysis. */
void session_prepare_analysis(struct session *session);
/* As snapshot_take(), with the names that only the session knows. It also observes the open waits.
 */
void session_snapshot(struct session *session, uint64_t time_ns, struct snapshot *snapshot);
/* As analysis_update(), with the modules of now; and stops the counting of rejected rows. */
void session_analyse(struct session *session, struct snapshot *snapshot);
/* A finished recording of @snapshot, from the session's start. */
struct recording *record_snapshot(struct session *session, struct snapshot *snapshot);
/* Frees what is remembered by the ids of rows and stacks. */
void session_forget_rows(struct session *session);
