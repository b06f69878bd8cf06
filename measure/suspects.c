#include "measure/suspects.h"

#include <bpf/bpf.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/file.h"

#define RELEASERS_MAX 3
#define ASKED_MAX 12
/* Of those that are only busy, as any holder on a CPU is. */
#define BUSY_MAX 2
#define FOUND_MAX 16
#define LISTING_LIMIT (64 << 20)
/* All tasks are searched for a wait that is this old, or later if there is a lead; then ever less
 * often. */
#define SEARCH_AGE_NS (20 * NS_PER_MS)
#define SEARCH_PAUSE_NS (200 * NS_PER_MS)
#define SEARCH_LASTS_NS (10 * NS_PER_S)
/* The pause after a search, in multiples of what it took. */
#define SEARCH_REST 50

enum weight {
	WEIGHT_BUSY = 1 << 8, /* below it, the depth of the stack decides */
	WEIGHT_RELATED = 1 << 9,
	WEIGHT_POINTS = 1 << 10,
	WEIGHT_RELEASED = 1 << 11,
	WEIGHT_NAMED = 1 << 12,
	WEIGHT_OWNS = 1 << 13,
};

struct suspect {
	uint32_t tid;
	uint64_t rank; /* lower for a likelier one */
};

struct search {
	uint64_t time_ns, pause_ns;
	ARRAY(struct suspect) found;
};

struct inquiry {
	struct suspect_finder *finder;
	const struct look *waiter;
	struct map met; /* tids */
	ARRAY(struct suspect) suspects;
};

void suspect_finder_prepare(struct suspect_finder *finder)
{
	const struct lprobe *skeleton = aggregator_skeleton(finder->aggregator);

	use_program(skeleton->progs.lp_ask);
	use_program(skeleton->progs.lp_ask_all);
}

static void forget_searches(struct suspect_finder *finder, uint64_t before_ns)
{
	_cleanup_(map_free) struct map old = finder->searches;

	finder->searches = (struct map){};
	map_for_each(entry, &old) {
		struct search *search = entry->value;

		if (search->time_ns >= before_ns) {
			*map_slot(&finder->searches, entry->key, entry->key_size) = search;
			continue;
		}
		array_free(&search->found);
		free(search);
	}
}

void suspect_finder_free(struct suspect_finder *finder)
{
	forget_searches(finder, UINT64_MAX);
	bpf_link__destroy(finder->iterator);
}

void suspect_finder_observe(struct suspect_finder *finder, uint64_t now, const struct look *looks,
			    size_t count)
{
	finder->looks = looks;
	finder->look_count = count;
	finder->now = now;
	forget_searches(finder, now - MIN(now, 2 * SEARCH_LASTS_NS));
}

static uint64_t rank_of(const struct hold_witness *witness, uint64_t weight)
{
	weight += witness->evidence & EVIDENCE_OWNS ? WEIGHT_OWNS : 0;
	weight += witness->evidence & EVIDENCE_NAMED ? WEIGHT_NAMED : 0;
	weight += witness->evidence & EVIDENCE_POINTS ? WEIGHT_POINTS : 0;
	weight += witness->evidence & EVIDENCE_AT_WORK ? WEIGHT_BUSY : 0;
	return UINT64_MAX - weight - MIN(witness->depth / 2, WEIGHT_BUSY - 1);
}

static bool is_strong(const struct suspect *suspect)
{
	return UINT64_MAX - suspect->rank >= WEIGHT_POINTS;
}

static struct holder_search *question(const struct suspect_finder *finder)
{
	return &aggregator_skeleton(finder->aggregator)->bss->holder_search;
}

/* With a @weight of 0, it is a suspect only if that links it to the lock. */
static void consider(struct inquiry *inquiry, uint32_t tid, uint64_t weight)
{
	const struct lprobe *skeleton = aggregator_skeleton(inquiry->finder->aggregator);
	const struct hold_witness *witness = &question(inquiry->finder)->witness;
	unsigned int links = inquiry->waiter->type == WAIT_FILE_LOCK
				     ? EVIDENCE_OWNS
				     : EVIDENCE_OWNS | EVIDENCE_NAMED | EVIDENCE_POINTS;

	if (!tid || map_find(&inquiry->met, &tid, sizeof(tid)) ||
	    !program_run(skeleton->progs.lp_ask, tid, 0))
		return;
	if (witness->evidence & links || (weight && inquiry->waiter->type != WAIT_FILE_LOCK)) {
		map_add(&inquiry->met, &tid, sizeof(tid));
		array_push(&inquiry->suspects, (struct suspect){ tid, rank_of(witness, weight) });
	}
}

static void search_all(struct inquiry *inquiry, struct search *search)
{
	struct suspect_finder *finder = inquiry->finder;
	uint64_t start_ns = clock_thread_ns();
	_text_ struct text listing = {};
	const struct hold_witness *witnesses;
	_close_ int fd = -1;

	if (!finder->iterator &&
	    error_ignore(program_attach(aggregator_skeleton(finder->aggregator)->progs.lp_ask_all,
					&finder->iterator)))
		return;
	fd = bpf_iter_create(bpf_link__fd(finder->iterator));
	error_ignore(file_read_fd(fd, "the list of tasks", LISTING_LIMIT, &listing));
	witnesses = (const void *)listing.data;
	search->found.count = 0;
	for (size_t i = 0; i < listing.length / sizeof(*witnesses); i++)
		if (!map_find(&inquiry->met, &witnesses[i].tid, sizeof(witnesses[i].tid)))
			array_push(&search->found,
				   (struct suspect){ witnesses[i].tid, rank_of(&witnesses[i], 0) });
	array_sort_by(&search->found, rank);
	search->found.count = MIN(search->found.count, FOUND_MAX);
	finder->next_search_ns = clock_now_ns() + SEARCH_REST * (clock_thread_ns() - start_ns);
}

/* A holder may sleep as an idle task does, and then no pass has it. */
static void consider_sleepers(struct inquiry *inquiry)
{
	struct suspect_finder *finder = inquiry->finder;
	const struct look *waiter = inquiry->waiter;
	struct search *search = map_get(&finder->searches, &waiter->lock, sizeof(waiter->lock));
	bool same_wait = search && search->time_ns > waiter->start_ns;
	bool has_lead = array_any(suspect, &inquiry->suspects, is_strong(suspect));

	if (finder->now >= finder->next_search_ns &&
	    finder->now >=
		    (same_wait ? search->time_ns + search->pause_ns
			       : waiter->start_ns + (has_lead ? SEARCH_PAUSE_NS : SEARCH_AGE_NS))) {
		search = map_get_or_new(&finder->searches, &waiter->lock, sizeof(waiter->lock),
					sizeof(*search));
		search->pause_ns =
			same_wait ? MIN(2 * search->pause_ns, SEARCH_LASTS_NS) : SEARCH_PAUSE_NS;
		search->time_ns = finder->now;
		search_all(inquiry, search);
	}
	if (search)
		array_for_each(suspect, &search->found)
			consider(inquiry, suspect->tid, 0);
}

static bool is_related(const struct look *look, const struct look *waiter)
{
	return look->mm && look->mm == waiter->mm;
}

/* Those of the waiter's own process first; the rest from a place that moves with each pass. */
static void consider_pass(struct inquiry *inquiry)
{
	const struct suspect_finder *finder = inquiry->finder;
	size_t count = finder->look_count, asked = 0, busy = 0;
	size_t first = hash_bytes(&finder->now, sizeof(finder->now)) >> 1;

	for (size_t i = 0; i < 2 * count && asked < ASKED_MAX; i++) {
		const struct look *look = &finder->looks[(first + i) % count];
		bool related = is_related(look, inquiry->waiter);
		/* Such a task has its registers on no stack. */
		bool runs = look->state == STATE_RUNNING && busy < BUSY_MAX;

		if (look->depth || related != (i < count) || look->task.pid == (uint32_t)getpid() ||
		    (look->state >= STATE_FUTEX && inquiry->waiter->type != WAIT_FILE_LOCK) ||
		    map_find(&inquiry->met, &look->task.tid, sizeof(look->task.tid)))
			continue;
		asked++;
		busy += runs;
		/* The code alone has the address of a global lock. */
		consider(inquiry, look->task.tid,
			 runs || look->state != STATE_RUNNING ? 1 + related * WEIGHT_RELATED : 0);
	}
}

struct lock_account suspects_find(struct suspect_finder *finder, const struct look *waiter,
				  struct tid_list *tids)
{
	struct inquiry inquiry = { finder, .waiter = waiter };
	uint32_t releasers[RELEASERS_MAX];
	struct lock_account account = {};
	size_t count, weak = 0;

	question(finder)->wanted =
		(struct wanted_lock){ waiter->address, waiter->lock, waiter->type, waiter->mode };
	if (!program_run(aggregator_skeleton(finder->aggregator)->progs.lp_ask, 0, 0))
		return account;
	account = (struct lock_account){ question(finder)->witness, question(finder)->gone };
	if (!(account.witness.evidence & EVIDENCE_HELD) || account.gone.task.tid)
		return account;
	/* It may be waiting for the lock a second time. */
	consider(&inquiry, account.witness.tid, 0);
	for (const struct look *look = finder->looks; look < finder->looks + finder->look_count;
	     look++)
		if (look->lock == waiter->lock && look->holding != WAITS_FOR_NONE)
			map_add(&inquiry.met, &look->task.tid, sizeof(look->task.tid));
	count = last_releasers(finder->releases, waiter->lock, releasers, RELEASERS_MAX);
	for (size_t i = 0; i < count; i++)
		consider(&inquiry, releasers[i], WEIGHT_RELEASED);
	consider_pass(&inquiry);
	consider_sleepers(&inquiry);
	array_sort_by(&inquiry.suspects, rank);
	array_for_each(suspect, &inquiry.suspects)
		if (is_strong(suspect) || weak++ < BUSY_MAX)
			array_push(tids, suspect->tid);
	array_free(&inquiry.suspects);
	map_free(&inquiry.met);
	return account;
}
