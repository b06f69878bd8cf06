/*
 * Emptying the tables while the programs go on counting. New keys are sent to the other bank, and
 * the old one is cleared of all that nothing can add to any more. A wait that has not ended keeps
 * its row, however many times that is done, and so is counted once, when it ends.
 */
#pragma once

#include "bpf/aggregator.h"

/* The ids of one bank that can be given out again. */
struct sweep {
	uint32_t bank;
	bool *dead[TABLE_COUNT]; /* by the position in the bank */
};

/* Whether a key has found no room since the last switch. */
bool bank_is_full(struct aggregator *aggregator);
/* Once it returns, the counters of the ids in @sweep are final. It takes two grace periods. */
struct error *bank_switch(struct aggregator *aggregator, struct sweep *sweep);
bool sweep_has(struct aggregator *aggregator, const struct sweep *sweep, enum table table,
	       uint32_t id);
/* Call it when those counters have been read, and before the next switch. */
void bank_sweep(struct aggregator *aggregator, const struct sweep *sweep);
void sweep_free(struct sweep *sweep);
