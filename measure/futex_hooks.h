/* The system calls that wait on futexes: attaching to them, and saying which cannot be read. */
#pragma once

#include "measure/source.h"

/* Zeroed, it is ready. */
struct futex_hooks {
	ARRAY(int) exits;	  /* the links of fexit programs */
	struct strings unwatched; /* the system calls that could not be probed */
};

void futex_hooks_prepare(struct session *session);
struct error *futex_hooks_attach(struct session *session, struct futex_hooks *hooks);
void futex_hooks_detach(struct futex_hooks *hooks);
void futex_hooks_record(struct session *session, const struct futex_hooks *hooks,
			struct recording *recording);
/* Says that what @description tells was not seen, if there are @names to follow it. */
void note_unseen_in(struct recording *recording, const char *description,
		    const struct strings *names);
void futex_hooks_free(struct futex_hooks *hooks);
