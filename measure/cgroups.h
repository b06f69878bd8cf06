/*
 * Between the paths of the cgroup2 hierarchy and the ids that BPF knows them by. Paths are as
 * /proc/PID/cgroup shows them to lprobe: from the root of its cgroup namespace, with ".." for what
 * lies outside. All of it needs the programs to be loaded.
 */
#pragma once

#include "bpf/aggregator.h"

struct cgroup_names;

/* Before loading. */
struct cgroup_names *cgroup_names_new(struct lprobe *skeleton);
void cgroup_names_free(struct cgroup_names *names);
/* @path may also be that of the cgroup's directory. */
struct error *cgroup_find(struct cgroup_names *names, const char *path,
			  struct wanted_cgroup *found);
/* Remembered, so ask while the cgroup exists. NULL if the machine does not use cgroup2. */
const char *cgroup_path(struct cgroup_names *names, const struct share *share);
void cgroup_names_forget(struct cgroup_names *names);
