#include "analysis/row_info.h"

#include "bpf/memory_map.h"
#include "locks/frame_roles.h"
#include "measure/filters.h"
#include "util/clock.h"
#include "util/interrupt.h"

struct known_row {
	struct row_facts facts;
	bool wanted, hasty;
	uint64_t waits; /* when it was last described */
};

static struct lock_sample lock_sample_of(const struct session *session, const struct row *row)
{
	return (struct lock_sample){ row->key, row->first_lock,
				     symbolizer_stack(session->symbolizer, row->key.stack) };
}

static bool is_named(const struct row_facts *facts)
{
	return rec_lock_is_named(&(struct rec_lock){ .id = facts->lock });
}

/* On PREEMPT_RT the tracepoint's flags do not tell an rwlock from an rwsem. */
static enum wait_type true_type(enum wait_type type, const char *primitive)
{
	enum wait_type called;
	enum wait_mode mode;

	if (type == WAIT_RWSEM && primitive && function_sleeps_for(primitive, &called, &mode) &&
	    called == WAIT_RWLOCK)
		return called;
	return type;
}

static const char *holder_hint(struct session *session, const struct row_facts *facts)
{
	const struct rec_frame *caller = facts->frames.items;
	_free_ char *hint = NULL;

	if (!str_equal(facts->lock.type, "spinlock") && !str_equal(facts->lock.type, "rwlock"))
		return NULL;
	if (!session->options->spin_holders && session_has_tracepoint(session, "contended_release"))
		return "try: --spin-holders";
	while (caller && caller->inlined)
		caller++;
	if (!caller || str_starts(caller->function, "0x") || str_equal(caller->object, "bpf"))
		return NULL;
	hint = caller->object ? xasprintf("try: lprobe add -m %s --locks", caller->object)
			      : xasprintf("try: lprobe add --locks %s", caller->function);
	return symbolizer_text(session->symbolizer, hint);
}

/* Where the lock that was waited for lies within the one that is named. */
static uint32_t inner_offset(struct session *session, const char *outer_type)
{
	const struct btf *btf = kernel_btf(session_kernel(session));
	long offset = -1;

	if (str_equal(outer_type, "mutex"))
		offset = btf_member_offset(btf, "mutex", "wait_lock");
	else if (str_equal(outer_type, "rwsem"))
		offset = btf_member_offset(btf, "rw_semaphore", "wait_lock");
	if (offset < 0 && (str_equal(outer_type, "rwsem") || str_equal(outer_type, "rwlock")))
		offset = btf_member_offset(btf, "rwbase_rt", "rtmutex");
	return offset < 0 ? 0 : offset;
}

void facts_describe(struct session *session, const struct lock_sample *lock,
		    const struct callers *callers, struct row_facts *facts)
{
	struct lock_sample typed = *lock;
	struct lock_name name;

	typed.key.type = true_type(lock->key.type, callers->primitive);
	name = symbolizer_name_lock(session->symbolizer, &typed);
	*facts = (struct row_facts){
		.lock = { name.name, name.named_by,
			  name.outer_type ?: wait_type_name(typed.key.type), name.object, false },
	};
	array_for_each(frame, &callers->frames)
		array_push(&facts->frames, *frame);
	/* A wait for a part of the lock has the mode that the whole was asked for in. */
	if (name.outer_type && callers->primitive)
		function_sleeps_for(callers->primitive, &(enum wait_type){ 0 }, &facts->mode);
	facts->lock_offset = inner_offset(session, name.outer_type);
	facts->final = is_named(facts);
	facts->holder_hint = holder_hint(session, facts);
}

const struct callers *facts_callers(struct session *session, uint32_t stack)
{
	bool hasty = symbolizer_is_hurried(session->symbolizer) &&
		     !map_find(&session->callers, &stack, sizeof(stack));
	void **slot = map_slot(hasty ? &session->hasty_callers : &session->callers, &stack,
			       sizeof(stack));

	if (!*slot) {
		*slot = xcalloc(1, sizeof(struct callers));
		callers_of_event(session->symbolizer, symbolizer_stack(session->symbolizer, stack),
				 *slot);
	}
	return *slot;
}

static void describe_row(struct session *session, const struct row *row, struct row_facts *facts)
{
	struct lock_sample lock;

	array_free(&facts->frames);
	*facts = (struct row_facts){};
	if (row->key.space) {
		array_for_each(source, &session->sources)
			if (source->ops->describe_row)
				source->ops->describe_row(session, source->state, row, facts);
		return;
	}
	lock = lock_sample_of(session, row);
	facts_describe(session, &lock, facts_callers(session, row->key.stack), facts);
}

static struct known_row *find_row(const struct session *session, uint32_t id)
{
	return map_get(&session->row_facts, &id, sizeof(id));
}

/* A name can improve through what other rows teach. Trying whenever the count doubles is enough. */
static bool needs_describing(const struct session *session, const struct snapshot_row *row)
{
	const struct known_row *known = find_row(session, row->id);

	if (!known)
		return true;
	if (symbolizer_is_hurried(session->symbolizer) || known->hasty)
		return !symbolizer_is_hurried(session->symbolizer);
	if (known->facts.final || row->row.rejected)
		return false;
	return row->row.key.space || session->stop_ns ||
	       timing_count(&row->row.waits) > 2 * known->waits;
}

static void hurry_if_interrupted(struct session *session)
{
	if (session->stop_ns && interrupt_pending())
		symbolizer_hurry(session->symbolizer, true);
}

void facts_update(struct session *session, const struct snapshot *snapshot)
{
	array_for_each(row, &snapshot->rows) {
		const struct known_row *known = find_row(session, row->id);
		struct lock_sample lock;

		if (row->row.key.space || (known && !known->hasty))
			continue;
		hurry_if_interrupted(session);
		lock = lock_sample_of(session, &row->row);
		symbolizer_analyse_lock(session->symbolizer, &lock);
	}
	array_for_each(row, &snapshot->rows) {
		struct known_row *known = find_row(session, row->id);

		if (!needs_describing(session, row))
			continue;
		hurry_if_interrupted(session);
		if (!known)
			*map_slot(&session->row_facts, &row->id, sizeof(row->id)) = known =
				xcalloc(1, sizeof(*known));
		describe_row(session, &row->row, &known->facts);
		known->hasty = symbolizer_is_hurried(session->symbolizer) && !row->row.key.space;
		known->waits = timing_count(&row->row.waits);
		known->wanted = known->facts.lock.name && !known->facts.idle &&
				filters_pass_facts(&session->options->filters, &known->facts);
		if (!known->wanted && !known->hasty && (known->facts.final || known->facts.idle))
			aggregator_memory(session->aggregator)->rows[row->id].rejected = true;
	}
}

static void read_row_ahead(struct session *session, uint32_t id)
{
	const struct row *row = &aggregator_memory(session->aggregator)->rows[id];
	struct lock_sample lock;

	if (!__atomic_load_n(&row->ready, __ATOMIC_ACQUIRE) || row->key.space ||
	    map_find(&session->analysed_rows, &id, sizeof(id)))
		return;
	lock = lock_sample_of(session, row);
	if (!symbolizer_is_at_hand(session->symbolizer, lock.stack, lock.address))
		return;
	map_add(&session->analysed_rows, &id, sizeof(id));
	symbolizer_analyse_lock(session->symbolizer, &lock);
}

void facts_read_ahead(struct session *session, uint64_t until_ns)
{
	struct symbolizer *symbolizer = session->symbolizer;
	uint32_t id = 0;

	while ((id = table_next_id(session->aggregator, TABLE_ROWS, id)) &&
	       clock_now_ns() < until_ns)
		read_row_ahead(session, id);
	id = 0;
	while ((id = table_next_id(session->aggregator, TABLE_STACKS, id)) &&
	       clock_now_ns() < until_ns)
		if (!map_find(&session->callers, &id, sizeof(id)) &&
		    symbolizer_is_at_hand(symbolizer, symbolizer_stack(symbolizer, id), 0))
			facts_callers(session, id);
}

const struct row_facts *facts_of(const struct session *session, uint32_t row)
{
	const struct known_row *known = find_row(session, row);

	return known && known->wanted ? &known->facts : NULL;
}

bool facts_are_hasty(const struct session *session)
{
	map_for_each(entry, &session->row_facts)
		if (((const struct known_row *)entry->value)->hasty)
			return true;
	return false;
}

static void free_callers(struct map *callers)
{
	map_for_each(entry, callers)
		callers_free(entry->value);
	map_free_values(callers);
	*callers = (struct map){};
}

void facts_free(struct session *session)
{
	map_for_each(entry, &session->row_facts)
		array_free(&((struct known_row *)entry->value)->facts.frames);
	map_free_values(&session->row_facts);
	free_callers(&session->callers);
	free_callers(&session->hasty_callers);
	map_free(&session->analysed_rows);
	session->row_facts = session->analysed_rows = (struct map){};
}
