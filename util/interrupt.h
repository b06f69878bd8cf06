/*
 * Ctrl-C, SIGTERM and SIGHUP. They end the process as usual until it has something to clear up or
 * to save. From then on they are deferred, and whatever is slow asks whether one has come.
 */
#pragma once

#include <signal.h>

#include "util/error.h"

/* The three signals, less a SIGHUP that nohup has switched off. */
void interrupt_signals(sigset_t *signals);
/* Only the main thread calls these two. A pending signal ends the process once it is allowed. */
void interrupt_defer(void);
void interrupt_allow(void);
bool interrupt_is_deferred(void);

/* Whether a deferred signal has come that nobody has taken. */
bool interrupt_pending(void);
/* ERROR_INTERRUPTED if so. The signal stays pending. */
struct error *interrupt_check(void);
/* Accepts the pending signals, so that only a further one interrupts. False if there was none. */
bool interrupt_take(void);
/* The signal that was taken last, or 0. */
int interrupt_taken(void);
