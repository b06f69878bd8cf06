/*
 * Work that may block for ever, on the very stall that is being measured. It runs in a thread of
 * its own, which is abandoned when it is late. It must block only where a fatal signal ends the
 * wait, or the process could not exit.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/alloc.h"

struct errand;

struct errand_plan {
	void (*run)(void *data);
	void (*release)(void *data); /* called once, by whichever thread is the last */
	void *data;
	/* Errands that would block on one thing have the same @run and @subject. */
	uint64_t subject;
	uint64_t patience_ns;
};

/* While an earlier one of its subject is overdue, it is never run, and is late from the start. */
struct errand *errand_start(struct errand_plan plan);
/* Waits for at most @ns, and not past its patience. Returns its data if it is done, else NULL. */
void *errand_wait_for(struct errand *errand, uint64_t ns);
#define errand_wait(errand) errand_wait_for(errand, UINT64_MAX)
/* Whether it was never run. */
bool errand_was_refused(const struct errand *errand);
/* It may still be running. */
void errand_drop(struct errand *errand);
DEFINE_CLEANUP(struct errand *, errand_drop)
#define _errand_ _cleanup_(errand_dropp)
