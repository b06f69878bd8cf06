#include "analysis/user_conduct.h"

#include "analysis/user_purposes.h"

#define HANDOVERS_NEEDED 2
/* A thread may also wake all when the program ends, say. */
#define WAKES_PER_BROADCAST 8

/* All that is known of one futex. */
struct evidence {
	uint64_t wakes, handovers, broadcasts;
	const struct user_stack *lock; /* a stack that is known to wait for it as for a lock */
	bool refuted; /* it is also waited on for a value that a held lock does not have */
};

static struct evidence *evidence_for(struct map *futexes, const struct futex_sighting *sighting)
{
	uint64_t key[] = { sighting->stack->process, sighting->address,
			   sighting->address ? 0 : (uintptr_t)sighting->stack };

	return map_get_or_new(futexes, key, sizeof(key), sizeof(struct evidence));
}

static void gather(struct evidence *evidence, const struct futex_sighting *sighting)
{
	const struct user_stack *stack = sighting->stack;

	evidence->wakes += sighting->conduct.wakes;
	evidence->handovers += sighting->conduct.handovers;
	evidence->broadcasts += sighting->conduct.broadcasts;
	evidence->refuted |=
		stack->shape.use == FUTEX_USE_ZERO || stack->shape.use == FUTEX_USE_FLAG;
	if (stack->purpose == PURPOSE_LOCK && (!evidence->lock || stack->type != WAIT_FUTEX))
		evidence->lock = stack;
}

static bool proves(const struct evidence *evidence, const struct futex_sighting *sighting)
{
	const struct user_stack *stack = sighting->stack;

	/* Python reuses the memory of its conditions' semaphores at once, so only its own counts.
	 */
	if (stack->proof == PROOF_WAKE)
		return sighting->conduct.wakes;
	if (stack->proof == PROOF_PEER)
		return evidence->lock && evidence->lock->shape.use == stack->shape.use;
	if (stack->proof != PROOF_HANDOVERS || evidence->refuted ||
	    evidence->broadcasts * WAKES_PER_BROADCAST > evidence->wakes)
		return false;
	return evidence->handovers >= HANDOVERS_NEEDED ||
	       (evidence->lock && evidence->lock->shape.kind == STACK_NATIVE &&
		evidence->lock->shape.use == stack->shape.use &&
		evidence->lock->frames.items[0].address == stack->frames.items[0].address);
}

void conduct_judge(const struct futex_sightings *sightings)
{
	_cleanup_(map_free_values) struct map futexes = {};

	if (!array_any(sighting, sightings, sighting->stack->proof))
		return;
	array_for_each(sighting, sightings)
		gather(evidence_for(&futexes, sighting), sighting);
	array_for_each(sighting, sightings) {
		const struct evidence *evidence = evidence_for(&futexes, sighting);

		if (proves(evidence, sighting))
			user_stack_promote(sighting->stack, evidence->lock);
	}
}
