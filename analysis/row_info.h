/* What each row means: its lock's name and its callers. Worked out once, and remembered. */
#pragma once

#include "analysis/callers.h"
#include "measure/source.h"

/* Describes the rows that have none yet, or whose name may improve, and applies the filters. */
void facts_update(struct session *session, const struct snapshot *snapshot);
/*
 * Does the slow part of that early, so that the report comes sooner, and decides nothing. It leaves
 * out what needs a module's files, since a search for them could hold up the run.
 */
void facts_read_ahead(struct session *session, uint64_t until_ns);
/* NULL for a row that has not been described, is idle or fails a filter. */
const struct row_facts *facts_of(const struct session *session, uint32_t row);
/* The callers in a kernel stack, by its id. They live until facts_free(). */
const struct callers *facts_callers(struct session *session, uint32_t stack);
/* Whether some rows were described in a hurry: see symbolizer_hurry(). */
bool facts_are_hasty(const struct session *session);
void facts_free(struct session *session);

/* Describes one lock sample of a kernel lock whose @callers are known. */
void facts_describe(struct session *session, const struct lock_sample *lock,
		    const struct callers *callers, struct row_facts *facts);
