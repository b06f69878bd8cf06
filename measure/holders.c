#include "measure/holders.h"

#include <sys/param.h>

#include "analysis/hold_frames.h"
#include "bpf/memory_map.h"
#include "locks/parts.h"
#include "measure/source.h"
#include "measure/suspects.h"
#include "measure/waiter_stacks.h"
#include "util/clock.h"

/* A sample that is judged later than this finds no account of its locks. */
#define ACCOUNTS_LAST_NS (20 * NS_PER_S)

struct dated_account {
	uint64_t time_ns;
	struct lock_account account;
};

struct holders {
	struct session *session;
	struct waiter_stacks *waiters;
	struct releases releases;
	struct suspect_finder finder;
	ARRAY(struct dated_account) accounts; /* the oldest first */
	struct map frames;		      /* for stack_shows_hold() */
};

/* One lock in one sample. */
struct hearing {
	struct holders *holders;
	const struct look *waiter;
	const struct lock_account *account;
	const struct holder_suspect *suspects;
	size_t count;
};

struct holders *holders_new(struct session *session, struct program_stacks *stacks)
{
	struct holders *holders = xcalloc(1, sizeof(*holders));

	holders->session = session;
	holders->waiters = waiter_stacks_new(stacks);
	holders->finder.aggregator = session->aggregator;
	holders->finder.releases = &holders->releases;
	if (!session->options->no_holders)
		suspect_finder_prepare(&holders->finder);
	use_map(session->skeleton->maps.release_logs, RELEASE_LOGS);
	return holders;
}

struct error *holders_start(struct holders *holders)
{
	return releases_open(&holders->releases, holders->session->aggregator);
}

void holders_free(struct holders *holders)
{
	if (!holders)
		return;
	waiter_stacks_free(holders->waiters);
	suspect_finder_free(&holders->finder);
	releases_free(&holders->releases);
	array_free(&holders->accounts);
	map_free(&holders->frames);
	free(holders);
}

struct waiter_stacks *holders_waiter_stacks(const struct holders *holders)
{
	return holders->waiters;
}

void holders_observe(struct holders *holders, uint64_t now, uint64_t weight_ns,
		     const struct look *looks, size_t count)
{
	if (holders->accounts.count &&
	    holders->accounts.items->time_ns + 2 * ACCOUNTS_LAST_NS < now)
		array_keep_if(each, &holders->accounts, each->time_ns + ACCOUNTS_LAST_NS >= now);
	releases_update(&holders->releases);
	suspect_finder_observe(&holders->finder, now, looks, count);
	waiter_stacks_observe(holders->waiters, now, weight_ns, looks, count);
}

/* Such a waiter does the work itself, or waits for the log's I/O. Its own stack tells which. */
static bool may_wait_for_device(const struct look *waiter)
{
	return waiter->type == WAIT_JOURNAL && (part_of_mode(waiter->mode) == PART_JBD2_SPACE ||
						part_of_mode(waiter->mode) == PART_XFS_FORCE);
}

size_t holders_suspects(struct holders *holders, const struct look *waiter,
			uint32_t tids[HOLDER_SUSPECTS])
{
	_array_ struct tid_list found = {};
	size_t count = 0;

	if (may_wait_for_device(waiter))
		array_push(&found, waiter->task.tid);
	else
		array_push(
			&holders->accounts,
			(struct dated_account){ holders->finder.now,
						suspects_find(&holders->finder, waiter, &found) });
	for (; count < MIN(found.count, HOLDER_SUSPECTS); count++)
		tids[count] = found.items[count];
	return count;
}

static const struct lock_account *account_of(const struct holders *holders, uint64_t lock,
					     uint64_t time_ns)
{
	size_t at = array_partition_point(each, &holders->accounts, each->time_ns < time_ns);

	for (; at < holders->accounts.count && holders->accounts.items[at].time_ns == time_ns; at++)
		if (holders->accounts.items[at].account.witness.lock == lock)
			return &holders->accounts.items[at].account;
	return NULL;
}

static struct holder_verdict only_named(const struct known_task *known)
{
	return (struct holder_verdict){ HOLDER_UNKNOWN, .task = known->task,
					.cgroup = known->cgroup, .cgroup_id = known->cgroup_id };
}

/* A bit for each suspect that was seen with the lock held, and with all of this @evidence. */
static uint32_t having(const struct hearing *hearing, unsigned int evidence)
{
	uint32_t which = 0;

	evidence |= EVIDENCE_HELD;
	for (size_t i = 0; i < hearing->count; i++) {
		const struct hold_witness *witness = hearing->suspects[i].witness;

		if (witness->lock == hearing->waiter->lock &&
		    (witness->evidence & evidence) == evidence)
			which |= 1U << i;
	}
	return which;
}

#define for_each_suspect(suspect, hearing, which)                                     \
	for (const struct holder_suspect *suspect = (hearing)->suspects; /* NOLINT */ \
	     (suspect) < (hearing)->suspects + (hearing)->count; (suspect)++)         \
		if ((which)&bit_of(hearing, suspect))

static uint32_t bit_of(const struct hearing *hearing, const struct holder_suspect *suspect)
{
	return 1U << (suspect - hearing->suspects);
}

/* Those whom the kernel's own records show, at once. */
static uint32_t on_record(const struct hearing *hearing)
{
	uint32_t owners = having(hearing, EVIDENCE_OWNS);

	/* A file lock is a process's. Only a release shows which of its threads answers for it. */
	if (hearing->waiter->type == WAIT_FILE_LOCK)
		return owners == having(hearing, EVIDENCE_OWNS | EVIDENCE_ALONE) ? owners : 0;
	if (hearing->waiter->type != WAIT_JOURNAL || owners)
		return owners;
	/* Where jbd2 is a module, the programs cannot find the thread in its journal. */
	for_each_suspect(
		suspect, hearing,
		having(hearing,
		       EVIDENCE_KERNEL |
			       EVIDENCE_POINTS)) if (str_starts(suspect->look->task.comm,
								"jbd2/")) return bit_of(hearing,
											suspect);
	return 0;
}

/* The others are also released by whatever ends an I/O, or signals an event. */
static bool only_holders_release(enum wait_type type)
{
	return type == WAIT_RWSEM || type == WAIT_SOCKET || type == WAIT_FILE_LOCK ||
	       type == WAIT_JOURNAL;
}

static bool waits_there(const struct hearing *hearing, const struct holder_suspect *suspect)
{
	return suspect->look->holding != WAITS_FOR_NONE &&
	       suspect->look->lock == hearing->waiter->lock;
}

static bool released_next(const struct hearing *hearing, const struct holder_suspect *suspect)
{
	const struct hold_witness *witness = suspect->witness;
	const struct release *release = release_after(&hearing->holders->releases, witness);
	unsigned int evidence = witness->evidence;

	if (!release || release->by.task.tid != suspect->look->task.tid ||
	    waits_there(hearing, suspect))
		return false;
	if (hearing->waiter->type == WAIT_FILE_LOCK)
		return evidence & EVIDENCE_OWNS;
	if (release->call != witness->call)
		return false;
	return only_holders_release(hearing->waiter->type) || !(evidence & EVIDENCE_KERNEL) ||
	       evidence & EVIDENCE_POINTS ||
	       (evidence & (EVIDENCE_AT_WORK | EVIDENCE_WORKER)) == EVIDENCE_AT_WORK;
}

/* Whether something links it to this very lock, and not merely to one of its type. */
static bool is_linked(const struct hearing *hearing, const struct holder_suspect *suspect)
{
	const struct holders *holders = hearing->holders;

	/* A waiter has the lock's address anyway. */
	if (suspect->witness->evidence & EVIDENCE_NAMED || waits_there(hearing, suspect))
		return suspect->witness->evidence & EVIDENCE_NAMED;
	return suspect->witness->evidence & EVIDENCE_POINTS ||
	       (suspect->look->mm &&
		hearing->waiter->lock - suspect->look->mm ==
			(uint64_t)btf_member_offset(kernel_btf(session_kernel(holders->session)),
						    "mm_struct", "mmap_lock"));
}

/* For a hold that has not ended. More such tasks than the lock has holders prove nothing. */
static uint32_t shown_by_stack(const struct hearing *hearing)
{
	struct holders *holders = hearing->holders;
	uint32_t which = 0, room = MAX(hearing->account->witness.holders, 1);

	for_each_suspect(suspect, hearing,
			 having(hearing, 0)) if (is_linked(hearing, suspect) &&
						 stack_shows_hold(holders->session->symbolizer,
								  &holders->frames, suspect->stack,
								  hearing->waiter->type)) which |=
		bit_of(hearing, suspect);
	return (uint32_t)__builtin_popcount(which) <= room ? which : 0;
}

/* Who had it, though not what that task did meanwhile. */
static struct holder_verdict name_alone(const struct hearing *hearing)
{
	const struct look *waiter = hearing->waiter;
	const struct release *release =
		release_after(&hearing->holders->releases, &hearing->account->witness);

	/* With no waiter asleep, a release wakes nobody, and so goes unseen. */
	if (release && look_is_asleep(waiter) && release->by.task.tid != waiter->task.tid &&
	    (only_holders_release(waiter->type) || !(release->evidence & EVIDENCE_KERNEL)))
		return only_named(&release->by);
	for_each_suspect(
		suspect, hearing,
		having(hearing,
		       EVIDENCE_OWNS | EVIDENCE_NAMED)) return only_named(&(struct known_task){
		suspect->look->cgroup, suspect->look->cgroup_id, suspect->look->task });
	return (struct holder_verdict){ .kind = HOLDER_UNKNOWN };
}

static struct holder_verdict judge_own_stack(const struct hearing *hearing, bool last_chance)
{
	const struct holder_suspect *self = hearing->suspects;

	if (hearing->waiter->state == STATE_IO)
		return (struct holder_verdict){ .kind = HOLDER_IS_DEVICE };
	if (!hearing->count || !waits_there(hearing, self) || !look_is_asleep(self->look))
		return (struct holder_verdict){ .kind = HOLDER_UNKNOWN };
	if (!last_chance)
		return (struct holder_verdict){ .kind = HOLDER_NOT_YET };
	if (stack_waits_for_log(hearing->holders->session->symbolizer, self->stack))
		return (struct holder_verdict){ .kind = HOLDER_IS_DEVICE };
	return (struct holder_verdict){ .kind = HOLDER_UNKNOWN };
}

struct holder_verdict holders_judge(struct holders *holders, const struct look *waiter,
				    uint64_t sample_ns, const struct holder_suspect *suspects,
				    size_t count, bool last_chance)
{
	struct hearing hearing = { holders, waiter, account_of(holders, waiter->lock, sample_ns),
				   suspects, count };
	uint32_t which;
	bool pending;

	if (may_wait_for_device(waiter))
		return judge_own_stack(&hearing, last_chance);
	if (!hearing.account || !(hearing.account->witness.evidence & EVIDENCE_HELD))
		return (struct holder_verdict){ .kind = HOLDER_UNKNOWN };
	if (hearing.account->gone.task.tid)
		return only_named(&hearing.account->gone);
	which = on_record(&hearing);
	if (which)
		return (struct holder_verdict){ HOLDER_KNOWN, which, .certain = true };
	releases_update(&holders->releases);
	pending = !release_has_come(&holders->releases, &hearing.account->witness);
	for_each_suspect(suspect, &hearing, having(&hearing, 0))
	{
		if (released_next(&hearing, suspect))
			return (struct holder_verdict){ HOLDER_KNOWN,
							.which = bit_of(&hearing, suspect) };
		pending |= !release_has_come(&holders->releases, suspect->witness);
	}
	if (pending && !last_chance)
		return (struct holder_verdict){ .kind = HOLDER_NOT_YET };
	which = pending ? shown_by_stack(&hearing) : 0;
	if (which)
		return (struct holder_verdict){ HOLDER_KNOWN, which,
						.certain = only_holders_release(waiter->type) };
	return name_alone(&hearing);
}
