/* Between the paths of the cgroup2 hierarchy and the ids that BPF knows them by. */
#pragma once

#include <stdint.h>

#include "util/error.h"

struct cgroup_names;

struct cgroup_names *cgroup_names_new(void);
void cgroup_names_free(struct cgroup_names *names);
/* @path is within the hierarchy, or has the mount point before it. */
struct error *cgroup_id(const struct cgroup_names *names, const char *path, uint64_t *id);
/* Remembered, so ask while the cgroup exists. NULL if there is no cgroup2 hierarchy. */
const char *cgroup_path(struct cgroup_names *names, uint64_t id);
