#include "report/naming/naming.h"

#include <inttypes.h>

#include "util/map.h"

struct lock_namer {
	struct kernel *kernel;
	struct map texts;
};

struct lock_namer *lock_namer_new(struct kernel *kernel)
{
	struct lock_namer *namer = xcalloc(1, sizeof(*namer));

	namer->kernel = kernel;
	return namer;
}

void lock_namer_free(struct lock_namer *namer)
{
	map_free(&namer->texts);
	free(namer);
}

void lock_namer_study(struct lock_namer *namer, const struct lock_evidence *evidence)
{
	lock_namer_name(namer, evidence);
}

struct lock_name lock_namer_name(struct lock_namer *namer, const struct lock_evidence *evidence)
{
	_free_ char *name = NULL;

	if (evidence->known)
		return (struct lock_name){ .name = map_intern(&namer->texts, evidence->known),
					   .named_by = "known" };
	if (evidence->cache)
		name = xasprintf("%s+0x%x", evidence->cache, evidence->offset);
	else
		name = xasprintf("0x%" PRIx64, evidence->address.value);
	return (struct lock_name){ .name = map_intern(&namer->texts, name),
				   .named_by = evidence->cache ? "hint" : "address" };
}
