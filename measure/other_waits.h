/* Blocked time that is in no lock's row, and sleeps in futexes that nothing else counts. */
#pragma once

#include "measure/sample.h"

struct sampler;

/* Zeroed, it is empty. */
struct other_waits {
	struct map blocked; /* a comm and a kind, to a struct blocked_time */
	struct map futexes; /* to a struct futex_time */
	size_t stack_count;
};

void other_waits_tally(struct sampler *sampler, const struct sample *sample);
void other_waits_record(struct sampler *sampler, struct record_job *job);
/* It stays usable. */
void other_waits_clear(struct other_waits *others);
