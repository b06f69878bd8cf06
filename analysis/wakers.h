/* From the stack of a wake-up to the code that released a folio, socket, journal or file lock. */
#pragma once

#include "analysis/callers.h"

/* @callers->releases is false for a signal, and for the end of I/O, whose task held nothing. */
void callers_of_waker(struct symbolizer *symbolizer, struct raw_stack stack,
		      struct callers *callers);
