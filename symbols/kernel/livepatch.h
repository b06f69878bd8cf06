/* Which functions a live patch has replaced, and by what. */
#pragma once

#include "symbols/kernel/kernel.h"

struct livepatch {
	struct module *module;	   /* the patch */
	const struct symbol *body; /* in its image; NULL if it cannot be found */
	bool in_transition;	   /* some tasks run the one body, some the other */
};

/* Whether @symbol, or the function that it is a .cold piece of, is patched. */
bool livepatch_find(struct module *module, const struct symbol *symbol, struct livepatch *patch);
