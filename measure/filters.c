#include "measure/filters.h"

#include <inttypes.h>
#include <string.h>

#include "measure/task_filters.h"
#include "util/file.h"
#include "util/log.h"

static struct error *parse_type(const char *name, wait_mask *types)
{
	enum wait_type type = wait_type_named(name);

	if (type == WAIT_TYPE_COUNT)
		return error_hint(error_usage("there is no lock type called %s", name),
				  "the types are %s", WAIT_TYPE_NAMES(", "));
	*types |= WAIT_BIT(type);
	return NULL;
}

/* The programs must also count the waits whose true type only the stack tells. */
static wait_mask types_to_count(wait_mask types, bool realtime)
{
	wait_mask in_processes = WAIT_TYPES_WITH(TRAIT_IN_PROCESS);

	if (types & in_processes)
		types |= in_processes;
	if (realtime && types & WAIT_BIT(WAIT_RWLOCK))
		types |= WAIT_BIT(WAIT_RWSEM);
	if (realtime &&
	    types & (WAIT_BIT(WAIT_MUTEX) | WAIT_BIT(WAIT_RWSEM) | WAIT_BIT(WAIT_RWLOCK)))
		types |= WAIT_BIT(WAIT_RTMUTEX);
	return types;
}

static bool parse_address(const char *text, uint64_t *address)
{
	return str_starts(text, "0x") && parse_u64(text, 0, address);
}

static struct error *add_addresses(struct number_filter *filter, const struct strings *locks)
{
	uint64_t address;

	array_for_each(lock, locks)
		if (parse_address(*lock, &address))
			TRY(number_filter_add(filter, "lock", address));
	if (filter->count && filter->count != locks->count)
		return error_usage("--lock takes either names or addresses, not both");
	return NULL;
}

struct error *session_check_filters(const struct session_filters *filters)
{
	struct number_filter addresses = {};
	wait_mask types = 0;

	array_for_each(type, &filters->types)
		TRY(parse_type(*type, &types));
	return add_addresses(&addresses, &filters->locks);
}

struct error *filters_configure(struct session *session)
{
	const struct session_filters *filters = &session->options->filters;
	struct settings *settings = aggregator_settings(session->aggregator);
	wait_mask types = 0;

	TRY(task_filters_prepare(filters, session->aggregator));
	TRY(add_addresses(&settings->filters[FILTER_LOCKS], &filters->locks));
	array_for_each(type, &filters->types)
		TRY(parse_type(*type, &types));
	if (types)
		settings->types =
			types_to_count(types, kernel_is_realtime(session_kernel(session)));
	return NULL;
}

void filters_tick(struct session *session)
{
	static const char *const options[] = { [FILTER_PIDS] = "pid", [FILTER_TIDS] = "tid" };

	for (size_t which = 0; which < ARRAY_SIZE(options); which++) {
		const struct number_filter *filter =
			&aggregator_settings(session->aggregator)->filters[which];

		for (size_t i = 0; i < filter->count; i++) {
			uint64_t id = filter->values[i];

			if (!id || session->tasks_gone[which][i] ||
			    file_exists("/proc/%" PRIu64, id))
				continue;
			session->tasks_gone[which][i] = true;
			log_note("--%s %" PRIu64
				 " has gone. --cgroup follows a service through its restarts.",
				 options[which], id);
		}
	}
}

bool session_filters_tasks(const struct session *session)
{
	return task_filters_given(&session->options->filters);
}

static bool filters_lock_names(const struct session_filters *filters)
{
	uint64_t address;

	return filters->locks.count && !parse_address(filters->locks.items[0], &address);
}

bool filters_need_names(const struct session_filters *filters)
{
	return filters_lock_names(filters) || filters->callers.count;
}

/* `locks` and `locks[*]` both mean every element of the array. */
static bool lock_name_matches(const char *pattern, const char *name)
{
	_free_ char *family = rec_name_without_indexes(name);
	char *index;

	if (str_equal(pattern, name) || glob_matches(pattern, name) || str_equal(pattern, family))
		return true;
	while ((index = strstr(family, "[*]")))
		memmove(index, index + strlen("[*]"), strlen(index + strlen("[*]")) + 1);
	return glob_matches(pattern, family);
}

static bool passes_lock(const struct session_filters *filters, const char *name)
{
	array_for_each(pattern, &filters->locks)
		if (name && lock_name_matches(*pattern, name))
			return true;
	return !filters_lock_names(filters);
}

static bool passes_caller(const struct session_filters *filters, const struct frame_list *frames)
{
	array_for_each(pattern, &filters->callers)
		array_for_each(frame, frames)
			if (frame->function && glob_matches(*pattern, frame->function))
				return true;
	return !filters->callers.count;
}

bool filters_pass_row(const struct session_filters *filters, const struct row_info *info)
{
	return (!filters->types.count || strings_contain(&filters->types, info->lock.type)) &&
	       passes_lock(filters, info->lock.name) && passes_caller(filters, &info->frames);
}

static bool passes_number(const struct number_filter *filter, uint64_t value)
{
	for (size_t i = 0; i < filter->count; i++)
		if (filter->values[i] == value)
			return true;
	return !filter->count;
}

bool filters_pass_lock(struct session *session, uint64_t lock)
{
	return passes_number(&aggregator_settings(session->aggregator)->filters[FILTER_LOCKS],
			     lock);
}

static void record_numbers(struct recording *recording, const char *name,
			   const struct session_numbers *numbers)
{
	_text_ struct text text = {};

	array_for_each(number, numbers)
		text_printf(&text, "%s%" PRIu64, text.length ? "," : "", *number);
	if (text.length)
		recording_add_filter(recording, name, text.data);
}

static void record_strings(struct recording *recording, const char *name,
			   const struct strings *values)
{
	_free_ char *text = strings_join(values, ",");

	if (values->count)
		recording_add_filter(recording, name, text);
}

void filters_record(const struct session_filters *filters, struct recording *recording)
{
	record_numbers(recording, "pid", &filters->pids);
	if (filters->children)
		recording_add_filter(recording, "children", NULL);
	record_numbers(recording, "tid", &filters->tids);
	record_numbers(recording, "cpu", &filters->cpus);
	record_strings(recording, "cgroup", &filters->cgroups);
	record_strings(recording, "type", &filters->types);
	record_strings(recording, "lock", &filters->locks);
	record_strings(recording, "caller", &filters->callers);
}
