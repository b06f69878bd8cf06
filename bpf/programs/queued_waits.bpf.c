/* What a sleeping task waits for, if that wait began before the probes were there. */
#include "bpf/programs/file_locks.h"

struct probed_wait queued_wait;

/* Run by hand, with the address of an entry for a folio or a bit; or with 0 and a file_lock's. */
SEC("raw_tp")
int lp_queued_wait(const __u64 *args)
{
	const struct slow_path_cpu *own = this_slow_path_cpu();

	/* A request starts with the lock that blocks it. */
	if (!own || !(args[0] ? find_entry_wait(args[0])
			      : read_word(args[1]) && find_file_lock_wait(args[1])))
		return 1;
	queued_wait = own->found;
	return 0;
}
