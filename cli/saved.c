#include "cli/saved.h"

#include "recording/file.h"
#include "recording/filter.h"

const struct option_info saved_options[] = {
	{ "lock", 0, "LIST", "only these locks: names, globs or addresses" },
	{ "type", 0, "LIST", "only these lock types: mutex, rwsem, spinlock..." },
	{ "caller", 0, "LIST", "only waits with such a function in their stack" },
	{ "pid", 0, "LIST", "only the waits of these processes" },
	{ "tid", 0, "LIST", "only the waits of these threads" },
	{ "cgroup", 0, "LIST", "only the waits in and below these cgroups" },
	{ "cpu", 0, "LIST", "refused, unless the recording was made with it" },
	{ "probes", 0, "PATTERN", "only these probes, or none" },
	{},
};

struct error *saved_check_words(const struct args *args)
{
	size_t dashes = 0;

	array_for_each(word, &args->words)
		dashes += str_equal(*word, "-");
	return dashes > 1 ? error_usage("standard input can be read only once") : NULL;
}

static struct error *check_types(const struct strings *wanted, const struct recording *recording)
{
	array_for_each(type, wanted)
		if (wait_type_named(*type) == WAIT_TYPE_COUNT &&
		    !array_any(lock, &recording->locks, str_equal((*lock)->id.type, *type)))
			return error_hint(error_usage("there is no lock type called %s", *type),
					  "the types are %s", WAIT_TYPE_NAMES(", "));
	return NULL;
}

static struct error *read_filters(const struct args *args, struct narrowing *narrowing)
{
	uint64_t number;

	for (size_t key = 0; key < FILTER_BY_KEYS; key++) {
		const char *name = filter_names[key];

		args_values(args, name, ",", &narrowing->values[key]);
		if (args_flag(args, name) && !narrowing->values[key].count)
			return error_usage("--%s has an empty value", name);
		array_for_each(value, &narrowing->values[key])
			if (key <= FILTER_BY_TID && !parse_u64(*value, 10, &number))
				return error_usage("--%s takes whole numbers, not '%s'", name,
						   *value);
	}
	return NULL;
}

struct error *saved_load(const struct args *args, const char *path, enum group_by by,
			 struct recording **recording)
{
	_cleanup_(narrowing_free) struct narrowing narrowing = {};
	struct error *err;

	TRY(read_filters(args, &narrowing));
	TRY(recording_load(path, recording));
	TRY(check_types(&narrowing.values[FILTER_BY_TYPE], *recording));
	err = recording_apply_filter(recording, &narrowing, by);
	return err ? error_wrap(err, "%s", str_equal(path, "-") ? "standard input" : path) : NULL;
}
