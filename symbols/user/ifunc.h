/* An IFUNC's symbol is a resolver, which the loader calls once to pick an implementation. */
#pragma once

#include "symbols/code/call_entry.h"

/* Adds each function that the resolver can return. Fails, with the reason, unless all are known. */
struct error *ifunc_implementations(struct image *image, struct site resolver,
				    struct site_list *implementations);
