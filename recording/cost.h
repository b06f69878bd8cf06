/* What measuring itself took, and what it gave up to take no more. */
#pragma once

#include "recording/recording.h"

/* CPUs times duration, over all the parts; 0 if unknown. */
double recording_cpu_ns(const struct recording *recording);
/* The part of that, from 0 to 1, which @ns are. */
double recording_cpu_share(const struct recording *recording, uint64_t ns);
/* Whether counting, which is never shed, took more than the budget by itself. */
bool counting_passed_budget(const struct recording *recording);
/* The waits, for all locks, whose stack is an estimate. */
uint64_t recording_sampled_waits(const struct recording *recording);

/* The result is unknown if either is. */
void cost_add(struct rec_cost *cost, const struct rec_cost *more);
void cost_subtract(struct rec_cost *cost, const struct rec_cost *earlier);
