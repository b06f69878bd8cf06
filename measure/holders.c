#include "measure/holders.h"

struct holders {
	struct session *session;
	struct program_stacks *stacks;
};

struct holders *holders_new(struct session *session, struct program_stacks *stacks)
{
	return xmemdup(&(struct holders){ session, stacks }, sizeof(struct holders));
}

struct error *holders_start(struct holders *holders _unused_)
{
	return NULL;
}

void holders_free(struct holders *holders)
{
	free(holders);
}

void holders_observe(struct holders *holders _unused_, uint64_t now _unused_,
		     uint64_t weight_ns _unused_, const struct look *looks _unused_,
		     size_t count _unused_)
{
}

size_t holders_suspects(struct holders *holders _unused_, const struct look *waiter _unused_,
			uint32_t tids[HOLDER_SUSPECTS] _unused_)
{
	return 0;
}

struct holder_verdict holders_judge(struct holders *holders _unused_,
				    const struct look *waiter _unused_, uint64_t sample_ns _unused_,
				    const struct holder_suspect *suspects _unused_,
				    size_t count _unused_, bool last_chance _unused_)
{
	return (struct holder_verdict){ HOLDER_UNKNOWN };
}
