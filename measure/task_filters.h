/* Tells the programs which tasks and CPUs count: --pid, --children, --tid, --cgroup and --cpu. */
#pragma once

#include "measure/cgroups.h"
#include "measure/session.h"

bool task_filters_given(const struct session_filters *filters);
/* Before loading. Fails for a value that cannot match. */
struct error *task_filters_prepare(const struct session_filters *filters,
				   struct aggregator *aggregator);
/* After loading. Adds to @watchers what must stay attached for as long as they apply. */
struct error *task_filters_start(const struct session_filters *filters,
				 struct aggregator *aggregator, struct cgroup_names *cgroups,
				 struct link_list *watchers);
void task_filters_free(struct session_filters *filters);

/* @option is for the error when there is no room. */
struct error *number_filter_add(struct number_filter *filter, const char *option, uint64_t value);
