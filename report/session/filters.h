/*
 * The filters. Tasks, CPUs, cgroups, types and addresses are tested by the programs. Names and
 * callers are known only here: a row that fails is marked, and the programs stop counting it.
 */
#pragma once

#include "report/session/source.h"

/* Before loading. Fails for a value that cannot match, such as an unknown type. */
struct error *filters_configure(struct session *session);
/* After loading. */
void filters_select_cpus(struct session *session);
/* Whether any of them needs a row's name or callers. */
bool filters_need_facts(const struct session_filters *filters);
bool filters_pass_facts(const struct session_filters *filters, const struct row_facts *facts);
/* For a wait that the programs did not see begin. It is on no CPU. */
bool filters_pass_sleeper(struct session *session, const struct task_id *task, uint64_t lock);
void filters_record(const struct session_filters *filters, struct recording *recording);
