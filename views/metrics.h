/*
 * Prometheus counters, fed one interval at a time. None of them ever falls, and their number is
 * bounded: the busiest locks have series of their own, and the rest share lock="other".
 */
#pragma once

#include "views/view.h"

struct metrics;

/* At most @limit locks, and as many probes and rows of the view @by, get series. 0: no limit. */
struct metrics *metrics_new(size_t limit, enum group_by by);
void metrics_free(struct metrics *metrics);
DEFINE_CLEANUP(struct metrics *, metrics_free)

void metrics_add(struct metrics *metrics, const struct recording *interval);
/* In the text exposition format. */
void metrics_render(const struct metrics *metrics, struct text *out);
