/*
 * The filters. Tasks, CPUs, cgroups, types and addresses are tested by the programs. Names and
 * callers are known only here: a row that fails is marked, and the programs stop counting it.
 */
#pragma once

#include "measure/source.h"

/* Before loading. Fails for a value that cannot match, such as an unknown type. */
struct error *filters_configure(struct session *session);
/* Whether any of them needs a row's name or callers. */
bool filters_need_names(const struct session_filters *filters);
bool filters_pass_row(const struct session_filters *filters, const struct row_info *info);
/* Whether the lock at this address passes --lock with addresses. */
bool filters_pass_lock(struct session *session, uint64_t lock);
/* Says once of each --pid and --tid that it has gone. */
void filters_tick(struct session *session);
void filters_record(const struct session_filters *filters, struct recording *recording);
