/* An IFUNC's symbol is a resolver, which the loader calls once to pick an implementation. */
#pragma once

#include "symbols/elf/image.h"

struct implementation_list {
	ARRAY_OF(struct site);
};

/* Adds each function that the resolver can return. Fails, with the reason, unless all are known. */
struct error *ifunc_implementations(struct image *image, struct site resolver,
				    struct implementation_list *implementations);
