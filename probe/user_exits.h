/* Where plain probes see the calls of a program's function end. */
#pragma once

#include "symbols/elf/image.h"

enum exit_kind {
	EXIT_RETURN,
	EXIT_JUMP,	    /* it may be a tail call */
	EXIT_ESCAPE,	    /* a tail call, to code whose exits are not known */
	EXIT_CALLEE_RETURN, /* in a function that it jumps to */
	EXIT_CALL_SITE,	    /* after a direct call of it: there an escaped call comes back */
};

struct user_exit {
	uint64_t file_offset;
	enum exit_kind kind;
};

struct user_exits {
	ARRAY_OF(struct user_exit);
	bool escapes;	 /* some calls may end unseen, but for the call sites */
	bool call_sites; /* those of the whole file are among them */
};

/* For the function whose entry is probed at @file_offset. Each exit can take a uprobe. */
struct error *user_exits_find(struct image *image, uint64_t file_offset, struct user_exits *exits);
/* Whether the file has, or imports, one of the usual ways to start a coroutine. */
bool program_makes_coroutines(struct image *image);
