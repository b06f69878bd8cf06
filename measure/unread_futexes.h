/* The futex waits that --user notices and cannot read. The report names them, and ranks none. */
#pragma once

#include "analysis/user_stacks.h"
#include "measure/source.h"

/* Zeroed, it is ready. */
struct unread_futexes {
	struct strings files; /* whose waits have no known purpose */
	struct strings musl_programs;
	struct strings unwatched; /* the system calls that could not be probed */
};

void unread_futexes_prepare(struct session *session);
void unread_futexes_attach(struct session *session, struct unread_futexes *unread);
/* For a wait of unknown purpose, in the program called @comm. */
void unread_futexes_add(struct unread_futexes *unread, const struct user_stack *stack,
			const char comm[COMM_SIZE]);
void unread_futexes_record(struct session *session, const struct unread_futexes *unread,
			   struct recording *recording);
void unread_futexes_free(struct unread_futexes *unread);
