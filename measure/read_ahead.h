/* What is looked up in the live tables on each tick, ahead of the report. */
#pragma once

#include "measure/source.h"

/* A container's cgroup may be gone by the time of the report. */
void read_cgroups_ahead(struct session *session);
/*
 * Does the slow part of the analysis early, so that the report comes sooner. It leaves out what
 * needs a module's files, since a search for them could hold up the run.
 */
void read_rows_ahead(struct session *session);
