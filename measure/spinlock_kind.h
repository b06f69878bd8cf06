/* How this machine's spinlocks wait, which decides what can see them. */
#pragma once

#include "measure/source.h"

enum spinlock_kind {
	SPINLOCKS_QUEUED,      /* the first waiter spins by itself, and fires no tracepoint */
	SPINLOCKS_PARAVIRTUAL, /* every waiter fires one */
	SPINLOCKS_VIRTUAL,     /* a guest's virt_spin_lock(), where none does */
};

/* Once the programs are loaded. */
enum spinlock_kind spinlock_kind(struct session *session);
