#include "analysis/row_info.h"

#include "analysis/hooked_rows.h"
#include "bpf/memory_map.h"
#include "locks/frame_roles.h"
#include "util/interrupt.h"

struct known_row {
	struct row_info info;
	bool wanted, hasty;
	uint64_t waits; /* when it was last described */
};

static struct lock_sample lock_sample_of(const struct snapshot *snapshot, const struct row *row)
{
	return (struct lock_sample){ row->key, row->first_lock,
				     snapshot_stack(snapshot, row->key.stack),
				     snapshot_cache(snapshot, row->key.origin), row->guard };
}

static bool is_named(const struct row_info *info)
{
	return rec_lock_is_named(&(struct rec_lock){ .id = info->lock });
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

static const char *holder_hint(struct analysis *analysis, const struct row_info *info,
			       struct code_symbol caller)
{
	_free_ char *hint = NULL;

	if (!wait_type_has(wait_type_named(info->lock.type), TRAIT_SPINS))
		return NULL;
	if (analysis->offers_spin_holders)
		return "try: --spin-holders";
	if (!caller.name || str_equal(caller.module, "bpf"))
		return NULL;
	hint = caller.module ? xasprintf("try: lprobe add -m %s --locks", caller.module)
			     : xasprintf("try: lprobe add --locks %.*s",
					 (int)symbol_base_length(caller.name), caller.name);
	return symbolizer_text(analysis->symbolizer, hint);
}

/* Where the lock that was waited for lies within the one that is named. */
static uint32_t inner_offset(const struct btf *btf, enum wait_type outer)
{
	long offset = -1;

	if (outer == WAIT_MUTEX)
		offset = btf_member_offset(btf, "mutex", "wait_lock");
	else if (outer == WAIT_RWSEM)
		offset = btf_member_offset(btf, "rw_semaphore", "wait_lock");
	if (offset < 0 && (outer == WAIT_RWSEM || outer == WAIT_RWLOCK))
		offset = btf_member_offset(btf, "rwbase_rt", "rtmutex");
	return offset < 0 ? 0 : offset;
}

void analysis_describe_lock(struct analysis *analysis, const struct lock_sample *lock,
			    const struct callers *callers, struct row_info *info)
{
	struct lock_sample typed = *lock;
	struct lock_name name;

	if (wait_type_has(lock->key.type, TRAIT_HOOKED)) {
		hooked_lock_describe(analysis->symbolizer, lock, callers, info);
		return;
	}
	typed.key.type = true_type(lock->key.type, callers->primitive);
	name = symbolizer_name_lock(analysis->symbolizer, &typed);
	*info = (struct row_info){
		.lock = { name.name, name.named_by,
			  name.outer_type ?: wait_type_name(typed.key.type), name.object, false },
	};
	array_for_each(frame, &callers->frames)
		array_push(&info->frames, *frame);
	/* A wait for a part of the lock has the mode that the whole was asked for in. */
	if (name.outer_type && callers->primitive)
		function_sleeps_for(callers->primitive, &(enum wait_type){ 0 }, &info->mode);
	info->lock_offset = inner_offset(kernel_btf(symbolizer_kernel(analysis->symbolizer)),
					 wait_type_named(name.outer_type));
	info->final = is_named(info);
	info->holder_hint = holder_hint(analysis, info, callers->direct);
}

const struct callers *analysis_callers(struct analysis *analysis, uint32_t id,
				       struct raw_stack stack)
{
	/* A stack without frames may be one that another CPU was still writing. */
	bool hasty = (symbolizer_is_hurried(analysis->symbolizer) || !stack.count) &&
		     !map_find(&analysis->callers, &id, sizeof(id));
	void **slot =
		map_slot(hasty ? &analysis->hasty_callers : &analysis->callers, &id, sizeof(id));

	if (!*slot) {
		*slot = xcalloc(1, sizeof(struct callers));
		callers_of_event(analysis->symbolizer, stack, *slot);
	}
	return *slot;
}

static void describe_row(struct analysis *analysis, const struct snapshot *snapshot,
			 const struct row *row, struct row_info *info)
{
	struct lock_sample lock = lock_sample_of(snapshot, row);

	array_free(&info->frames);
	*info = (struct row_info){};
	if (row->key.space) {
		analysis->ops->describe_row(analysis->data, row, info);
		return;
	}
	analysis_describe_lock(analysis, &lock,
			       analysis_callers(analysis, row->key.stack, lock.stack), info);
	info->final &= !row->key.stack || lock.stack.count;
}

static struct known_row *find_row(const struct analysis *analysis, uint32_t id)
{
	return map_get(&analysis->rows, &id, sizeof(id));
}

/* A name can improve through what other rows teach. Trying whenever the count doubles is enough. */
static bool needs_describing(const struct analysis *analysis, const struct snapshot_row *row)
{
	const struct known_row *known = find_row(analysis, row->id);

	if (!known)
		return true;
	if (symbolizer_is_hurried(analysis->symbolizer) || known->hasty)
		return !symbolizer_is_hurried(analysis->symbolizer);
	if (known->info.final || row->row.rejected)
		return false;
	return row->row.key.space || analysis->ended ||
	       timing_count(&row->row.waits) > 2 * known->waits;
}

static void hurry_if_interrupted(struct analysis *analysis)
{
	if (analysis->ended && interrupt_pending())
		symbolizer_hurry(analysis->symbolizer, true);
}

void analysis_learn_row(struct analysis *analysis, uint32_t id, const struct lock_sample *lock)
{
	if (!lock->key.space && !wait_type_has(lock->key.type, TRAIT_HOOKED) &&
	    !symbolizer_is_hurried(analysis->symbolizer) &&
	    map_add(&analysis->analysed_rows, &id, sizeof(id)))
		symbolizer_analyse_lock(analysis->symbolizer, lock);
}

void analysis_update(struct analysis *analysis, struct snapshot *snapshot)
{
	symbolizer_follow_modules(analysis->symbolizer, &snapshot->modules);
	/* Each epoch has a new namer, which has learnt nothing yet. */
	if (analysis->epoch != snapshot->modules.epoch) {
		analysis->epoch = snapshot->modules.epoch;
		map_free(&analysis->analysed_rows);
		analysis->analysed_rows = (struct map){};
	}
	array_for_each(row, &snapshot->rows) {
		const struct known_row *known = find_row(analysis, row->id);
		struct lock_sample lock = lock_sample_of(snapshot, &row->row);

		if (known && !known->hasty)
			continue;
		hurry_if_interrupted(analysis);
		analysis_learn_row(analysis, row->id, &lock);
	}
	array_for_each(row, &snapshot->rows) {
		struct known_row *known = find_row(analysis, row->id);

		if (!needs_describing(analysis, row))
			continue;
		hurry_if_interrupted(analysis);
		if (!known)
			*map_slot(&analysis->rows, &row->id, sizeof(row->id)) = known =
				xcalloc(1, sizeof(*known));
		describe_row(analysis, snapshot, &row->row, &known->info);
		known->hasty = symbolizer_is_hurried(analysis->symbolizer) && !row->row.key.space;
		known->waits = timing_count(&row->row.waits);
		known->wanted = known->info.lock.name && !known->info.idle &&
				analysis->ops->wants_row(analysis->data, &known->info);
		if (!known->wanted && !known->hasty && (known->info.final || known->info.idle))
			row->row.rejected = true;
	}
}

const struct row_info *analysis_row(const struct analysis *analysis, uint32_t id)
{
	const struct known_row *known = find_row(analysis, id);

	return known && known->wanted ? &known->info : NULL;
}

bool analysis_is_hasty(const struct analysis *analysis)
{
	map_for_each(entry, &analysis->rows)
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

void analysis_forget(struct analysis *analysis)
{
	map_for_each(entry, &analysis->rows)
		array_free(&((struct known_row *)entry->value)->info.frames);
	map_free_values(&analysis->rows);
	free_callers(&analysis->callers);
	free_callers(&analysis->hasty_callers);
	map_free(&analysis->analysed_rows);
	analysis->rows = analysis->analysed_rows = (struct map){};
}
