#include "recording/open_time.h"

#include <sys/param.h>

bool rec_stuck_is_standby(const struct rec_stuck *stuck)
{
	return wait_type_has(wait_type_named(stuck->type), TRAIT_STANDBY);
}

struct open_time recording_open_time(const struct recording *recording)
{
	struct open_time open = {};

	array_for_each(stuck, &recording->stuck) {
		uint64_t ns = MIN(stuck->wait_ns, recording->origin.duration_ns);

		if (wait_type_has(wait_type_named(stuck->type), TRAIT_SPINS))
			open.spin_ns = add_capped(open.spin_ns, ns);
		else
			open.sleep_ns = add_capped(open.sleep_ns, ns);
		if (rec_stuck_is_standby(stuck))
			open.standby_ns = add_capped(open.standby_ns, ns);
	}
	return open;
}

uint64_t recording_stalled_ns(const struct recording *recording)
{
	struct open_time open = recording_open_time(recording);

	return add_capped(recording->total.total_ns,
			  add_capped(open.sleep_ns - open.standby_ns, open.spin_ns));
}
