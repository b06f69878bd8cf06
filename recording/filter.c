#include "recording/filter.h"

#include <string.h>
#include <sys/param.h>

#include "recording/merge.h"

const char *const filter_names[FILTER_BY_KEYS] = { "pid",  "tid",  "cpu",    "cgroup",
						   "type", "lock", "caller", "probes" };

struct narrower {
	struct recording_copy copy;
	const struct strings *wanted[FILTER_BY_KEYS]; /* NULL for a key that does not narrow */
	enum group_by by;
};

void narrowing_free(struct narrowing *narrowing)
{
	for (size_t key = 0; key < FILTER_BY_KEYS; key++)
		strings_free(&narrowing->values[key]);
}

static struct error *refuse(const char *option, const char *reason)
{
	return error_hint(error_new(ERROR_UNSUPPORTED, "the recording cannot answer --%s: %s",
				    option, reason),
			  "filter while measuring: lprobe contention --%s ... -o FILE", option);
}

static bool has_number(const struct strings *values, uint64_t number)
{
	uint64_t value;

	if (!values)
		return true;
	array_for_each(text, values)
		if (parse_u64(*text, 0, &value) && value == number)
			return true;
	return false;
}

static bool has_match(const struct strings *patterns, const char *name)
{
	array_for_each(pattern, patterns)
		if (name && (str_equal(*pattern, name) || glob_matches(*pattern, name)))
			return true;
	return false;
}

static bool wants_type(const struct narrower *narrower, const char *type)
{
	return !narrower->wanted[FILTER_BY_TYPE] ||
	       strings_contain(narrower->wanted[FILTER_BY_TYPE], type);
}

static bool wants_task(const struct narrower *narrower, const struct rec_task *task)
{
	return has_number(narrower->wanted[FILTER_BY_PID], task->pid) &&
	       has_number(narrower->wanted[FILTER_BY_TID], task->tid);
}

static bool wants_cgroup(const struct narrower *narrower, const char *path)
{
	array_for_each(wanted, narrower->wanted[FILTER_BY_CGROUP]) {
		const char *relative = str_after(*wanted, "/sys/fs/cgroup") ?: *wanted;
		const char *below = path ? path + strspn(path, "/") : NULL;
		size_t length;

		relative += strspn(relative, "/");
		length = strlen(relative) - str_ends(relative, "/");
		if (below && !strncmp(below, relative, length) &&
		    (!length || !below[length] || below[length] == '/'))
			return true;
	}
	return false;
}

static bool wants_stack(const struct narrower *narrower, const struct rec_stack *stack)
{
	if (!narrower->wanted[FILTER_BY_CALLER])
		return true;
	for (size_t i = 0; stack && i < stack->count; i++)
		if (has_match(narrower->wanted[FILTER_BY_CALLER], stack->frames[i].function))
			return true;
	return false;
}

/* locks[3] answers to locks[3], locks[*], locks, a glob, and its address. */
static bool wants_name(const struct narrower *narrower, const char *name, uint64_t address)
{
	const struct strings *wanted = narrower->wanted[FILTER_BY_LOCK];
	_free_ char *family = rec_name_without_indexes(name ?: "");
	_free_ char *bare = xstrdup(family);
	char *index;

	while ((index = strstr(bare, "[*]")))
		memmove(index, index + 3, strlen(index + 3) + 1);
	return !wanted || has_match(wanted, name) || strings_contain(wanted, family) ||
	       has_match(wanted, bare) || (address && has_number(wanted, address));
}

/* A row is kept or left whole: its instances have no callers or histogram of their own. */
static struct error *wants_lock(const struct narrower *narrower, const struct rec_lock *lock,
				bool *wanted)
{
	_free_ char *family = rec_name_without_indexes(lock->id.name);
	bool listed = lock->instances.count == lock->instance_count, maybe = false;
	size_t matches = 0;

	*wanted = wants_type(narrower, lock->id.type);
	if (!*wanted || wants_name(narrower, lock->id.name, 0))
		return NULL;
	array_for_each(instance, &lock->instances)
		matches += wants_name(narrower, (*instance)->name, (*instance)->address);
	array_for_each(pattern, narrower->wanted[FILTER_BY_LOCK]) {
		_free_ char *shape = rec_name_without_indexes(*pattern);

		maybe |= strstr(lock->id.name, "[*]") && str_equal(shape, family) &&
			 !(listed && lock->instances.count);
	}
	*wanted = matches && matches == lock->instance_count;
	if (*wanted || !(matches || maybe))
		return NULL;
	return error_hint(refuse("lock", "it does not keep the instances of one row apart"),
			  "the whole row is: --lock '%s'", lock->id.name);
}

static struct error *refuse_view(const struct narrower *narrower, const char *option)
{
	_free_ char *reason = xasprintf("it has no table of waits by both %s and %s", option,
					group_by_names[narrower->by]);

	return refuse(option, reason);
}

/* Counters are read one after another, so two tables of the same waits may differ a little. */
static bool nearly_all(uint64_t part, uint64_t whole)
{
	return part >= whole - whole / 200;
}

static struct error *keep_whole(struct narrower *narrower, const struct rec_lock *lock)
{
	if ((narrower->by == GROUP_BY_TASK && !lock->tasks.count) ||
	    (narrower->by == GROUP_BY_CGROUP && !lock->cgroups.count))
		return refuse_view(narrower, narrower->wanted[FILTER_BY_TYPE]	  ? "type"
					     : narrower->wanted[FILTER_BY_CALLER] ? "caller"
										  : "lock");
	copy_lock_and_waiters(&narrower->copy, lock);
	return NULL;
}

static struct rec_lock *start_part(struct narrower *narrower, const struct rec_lock *lock)
{
	struct rec_lock *part = recording_lock(narrower->copy.into, lock->id);

	if (array_any(blame, &lock->causes, (*blame)->cause.state != REC_UNKNOWN))
		recording_add_note(narrower->copy.into, REC_NOTE_PLAIN,
				   "The recording does not split causes by this filter: "
				   "the report without it has them.");
	if (lock->holders.count)
		part->holder_hint = "the recording does not split holders by this filter";
	else
		part->holder_hint = recording_text(narrower->copy.into, lock->holder_hint);
	return part;
}

static struct error *keep_callers(struct narrower *narrower, const struct rec_lock *lock)
{
	struct rec_lock *part;
	size_t matches = 0;

	array_for_each(path, &lock->paths)
		matches += wants_stack(narrower, (*path)->stack);
	if (lock->sampled_waits && narrower->wanted[FILTER_BY_CALLER])
		recording_add_note(
			narrower->copy.into, REC_NOTE_PLAIN,
			"Some callers were sampled, so the figures for --caller are estimates.");
	if (!matches)
		return NULL;
	if (matches == lock->paths.count)
		return keep_whole(narrower, lock);
	if (narrower->by == GROUP_BY_HOLDER || narrower->by == GROUP_BY_TASK ||
	    narrower->by == GROUP_BY_CGROUP || narrower->by == GROUP_BY_CAUSE ||
	    narrower->by == GROUP_BY_WHAT)
		return refuse_view(narrower, "caller");
	part = start_part(narrower, lock);
	array_for_each(path, &lock->paths)
		if (wants_stack(narrower, (*path)->stack))
			recording_add_waits(narrower->copy.into, part,
					    copy_stack(&narrower->copy, (*path)->stack),
					    (*path)->mode, (*path)->probe, &(*path)->waits);
	part->sampled_waits = MIN(lock->sampled_waits, part->waits.count);
	part->program_sampled_waits = MIN(lock->program_sampled_waits, part->waits.count);
	return NULL;
}

static struct error *keep_waiters(struct narrower *narrower, const struct rec_lock *lock,
				  const char *option)
{
	bool cgroups = narrower->wanted[FILTER_BY_CGROUP];
	struct recording *into = narrower->copy.into;
	struct stats all = {}, kept = {};
	struct rec_lock *part;

	for (size_t i = 0; i < (cgroups ? lock->cgroups.count : lock->tasks.count); i++) {
		const struct stats *waits =
			cgroups ? &lock->cgroups.items[i]->waits : &lock->tasks.items[i]->waits;

		stats_add_sums(&all, waits);
		if (cgroups ? wants_cgroup(narrower, lock->cgroups.items[i]->path)
			    : wants_task(narrower, &lock->tasks.items[i]->task))
			stats_add_sums(&kept, waits);
	}
	if (!nearly_all(all.total_ns, lock->waits.total_ns))
		return refuse(option, cgroups ? "it does not have the cgroup of each lock's waits"
					      : "it does not have the task of each lock's waits");
	if (!kept.count)
		return NULL;
	if (kept.count == all.count)
		return keep_whole(narrower, lock);
	part = start_part(narrower, lock);
	recording_add_waits(into, part, NULL, WAIT_EXCLUSIVE, NULL, &kept);
	array_for_each(task, &lock->tasks)
		if (!cgroups && wants_task(narrower, &(*task)->task))
			recording_add_task(into, part, (*task)->task, &(*task)->waits);
	array_for_each(cgroup, &lock->cgroups)
		if (cgroups && wants_cgroup(narrower, (*cgroup)->path))
			recording_add_cgroup(into, part, (*cgroup)->path, &(*cgroup)->waits);
	recording_add_note(into, REC_NOTE_PLAIN,
			   "Where other tasks waited for the same lock, the recording cannot tell "
			   "callers, modes and percentiles apart.");
	return NULL;
}

/* The option that picks tasks or cgroups, if any. */
static const char *waiter_option(const struct narrower *narrower)
{
	for (size_t key = FILTER_BY_PID; key <= FILTER_BY_CGROUP; key++)
		if (narrower->wanted[key])
			return filter_names[key];
	return NULL;
}

static struct error *check_answerable(const struct narrower *narrower)
{
	const char *option = waiter_option(narrower);
	bool cgroups = narrower->wanted[FILTER_BY_CGROUP];

	if (narrower->wanted[FILTER_BY_CPU])
		return refuse("cpu", "waits are not recorded by CPU");
	if (!option)
		return NULL;
	if (cgroups && !str_equal(option, "cgroup"))
		return refuse(option, "it has no table of waits by both task and cgroup");
	if (narrower->wanted[FILTER_BY_CALLER])
		return refuse(option, "it does not tell whose waits a caller's are");
	if (narrower->by != GROUP_BY_LOCK && (cgroups || narrower->by != GROUP_BY_WORST) &&
	    narrower->by != (cgroups ? GROUP_BY_CGROUP : GROUP_BY_TASK))
		return refuse_view(narrower, option);
	return NULL;
}

static bool wants_link(const struct narrower *narrower, const struct rec_link *link)
{
	return wants_task(narrower, &link->task) && wants_name(narrower, link->lock, 0) &&
	       wants_stack(narrower, link->stack);
}

/* A worst wait has no address, so it goes with a row that its address has picked. */
static bool wants_worst(const struct narrower *narrower, const struct rec_worst *worst)
{
	return !narrower->wanted[FILTER_BY_CGROUP] && wants_type(narrower, worst->type) &&
	       wants_task(narrower, &worst->task) && wants_stack(narrower, worst->stack) &&
	       (wants_name(narrower, worst->lock, 0) ||
		array_any(lock, &narrower->copy.into->locks,
			  str_equal((*lock)->id.name, worst->lock)));
}

/* A cycle stays whole if one of its tasks matches. Other waits are not recorded by task. */
static void keep_stalls(struct narrower *narrower, const struct recording *from)
{
	array_for_each(worst, &from->worst)
		if (wants_worst(narrower, worst))
			copy_worst(&narrower->copy, worst);
	array_for_each(cycle, &from->deadlocks)
		for (size_t i = 0; i < cycle->count; i++)
			if (wants_link(narrower, &cycle->links[i])) {
				copy_deadlock(&narrower->copy, cycle);
				break;
			}
	if (waiter_option(narrower)) {
		narrower->copy.into->tasks_sampled = false;
		return;
	}
	array_for_each(other, &from->other_waits)
		if (wants_stack(narrower, (*other)->stack))
			copy_other(&narrower->copy, *other);
}

static struct error *keep_waits(struct narrower *narrower, const struct recording *from)
{
	const char *option = waiter_option(narrower);
	bool wanted;

	array_for_each(lock, &from->locks) {
		TRY(wants_lock(narrower, *lock, &wanted));
		if (wanted)
			TRY(option ? keep_waiters(narrower, *lock, option)
				   : keep_callers(narrower, *lock));
	}
	array_for_each(stuck, &from->stuck) {
		if (!wants_type(narrower, stuck->type) || !wants_task(narrower, &stuck->task) ||
		    !wants_name(narrower, stuck->lock, stuck->address) ||
		    !wants_stack(narrower, stuck->stack))
			continue;
		copy_stuck(&narrower->copy, stuck);
		if (narrower->wanted[FILTER_BY_CGROUP])
			recording_add_note(narrower->copy.into, REC_NOTE_PLAIN,
					   "The tasks still waiting are those of every cgroup.");
	}
	keep_stalls(narrower, from);
	return NULL;
}

/* Whether the recording was made with no values for this filter but some of @values. */
static bool already_applied(const struct recording *recording, const char *name,
			    const struct strings *values)
{
	_strings_ struct strings applied = {};

	array_for_each(filter, &recording->filters)
		if (str_equal(filter->name, name))
			strings_split(&applied, filter->value ?: "", ",");
	array_for_each(value, &applied)
		if (!strings_contain(values, *value))
			return false;
	return applied.count;
}

/* Leaves the waits as they are. */
static void filter_probes(struct recording *recording, const struct strings *wanted)
{
	size_t kept = 0;

	array_for_each(probe, &recording->probes)
		if (has_match(wanted, (*probe)->event) ||
		    has_match(wanted, path_base((*probe)->event)))
			recording->probes.items[kept++] = *probe;
	recording->probes.count = kept;
}

struct error *recording_apply_filter(struct recording **recording,
				     const struct narrowing *narrowing, enum group_by by)
{
	_recording_ struct recording *part = recording_new();
	struct narrower narrower = { .copy = { .into = part, .from = *recording }, .by = by };
	bool narrows = false;
	struct error *err;

	if (narrowing->values[FILTER_BY_PROBES].count)
		filter_probes(*recording, &narrowing->values[FILTER_BY_PROBES]);
	copy_header(&narrower.copy, *recording);
	for (size_t key = 0; key < FILTER_BY_PROBES; key++) {
		const struct strings *values = &narrowing->values[key];
		_free_ char *list = strings_join(values, ",");

		if (!values->count || already_applied(*recording, filter_names[key], values))
			continue;
		narrower.wanted[key] = values;
		recording_add_filter(part, filter_names[key], list);
		narrows = true;
	}
	if (!narrows)
		return NULL;
	err = check_answerable(&narrower) ?: keep_waits(&narrower, *recording);
	copy_free(&narrower.copy);
	if (err)
		return err;
	array_for_each(probe, &(*recording)->probes) {
		recording_add_probe(part, *probe);
		recording_add_note(part, REC_NOTE_PLAIN, "The probes' figures are not filtered.");
	}
	recording_finish(part);
	recording_free(*recording);
	*recording = take(part);
	return NULL;
}
