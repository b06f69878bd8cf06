#include "cli/descriptors.h"

#include <sys/resource.h>

static struct rlimit usual;

void descriptors_allow_many(void)
{
	if (!getrlimit(RLIMIT_NOFILE, &usual))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ usual.rlim_max, usual.rlim_max });
}

void descriptors_allow_usual(void)
{
	if (usual.rlim_max)
		setrlimit(RLIMIT_NOFILE, &usual);
}
