#include "measure/spinlock_kind.h"

#include <string.h>

#include "util/file.h"

static bool is_virtual_machine(void)
{
	_fclose_ FILE *cpus = fopen("/proc/cpuinfo", "re");
	_free_ char *line = NULL;
	size_t size = 0;

	while (cpus && getline(&line, &size, cpus) > 0)
		if (str_starts(line, "flags"))
			return strstr(line, " hypervisor");
	return false;
}

static bool variable_is_set(struct session *session, const char *name, size_t size)
{
	const struct ksym *variable =
		kallsyms_unique(kernel_kallsyms(session_kernel(session)), NULL, name);
	uint64_t value = 0;

	return variable &&
	       aggregator_read_kernel(session->aggregator, variable->address.value, &value, size) &&
	       value;
}

enum spinlock_kind spinlock_kind(struct session *session)
{
	if (variable_is_set(session, "pv_lock_hash", sizeof(void *)))
		return SPINLOCKS_PARAVIRTUAL;
	if (variable_is_set(session, "virt_spin_lock_key", sizeof(int)) && is_virtual_machine())
		return SPINLOCKS_VIRTUAL;
	return SPINLOCKS_QUEUED;
}
