#include "recording/coverage.h"

static bool has_word(const struct rec_words *words, const char *wanted)
{
	return array_any(word, words, str_equal(*word, wanted));
}

bool recording_has_filter(const struct recording *recording, const char *name)
{
	return array_any(filter, &recording->filters, str_equal(filter->name, name));
}

/* Each filter was applied to what the one before had left. */
static bool passes_filters(const struct recording *recording, const char *type)
{
	array_for_each(filter, &recording->filters) {
		_strings_ struct strings wanted = {};

		if (!str_equal(filter->name, "type"))
			continue;
		strings_split(&wanted, filter->value ?: "", ",");
		if (!strings_contain(&wanted, type))
			return false;
	}
	return true;
}

enum coverage recording_coverage(const struct recording *recording, const char *type)
{
	bool listed = !recording->types.count || has_word(&recording->types, type);

	if (!(listed && passes_filters(recording, type)) &&
	    !array_any(lock, &recording->locks, str_equal((*lock)->id.type, type)))
		return COVERS_NONE;
	return has_word(&recording->unseen_types, type) ? COVERS_PART : COVERS_ALL;
}

void recording_hidden_types(const struct recording *recording, struct strings *hidden)
{
	bool chosen = recording_has_filter(recording, "type");

	for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++) {
		const char *name = wait_type_name(type);
		bool asked = chosen || wait_type_has(type, TRAIT_KERNEL_LOCK | TRAIT_HOOKED) ||
			     has_word(&recording->unseen_types, name);

		if (asked && passes_filters(recording, name) &&
		    recording_coverage(recording, name) != COVERS_ALL)
			strings_add(hidden, name);
	}
	array_for_each(type, &recording->unseen_types)
		if (wait_type_named(*type) == WAIT_TYPE_COUNT && passes_filters(recording, *type))
			strings_add(hidden, *type);
}
