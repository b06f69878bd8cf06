/* Parses a listing of probes, and after a form feed the profile that goes with it. */
#include <string.h>

#include "tests/fuzz/target.h"
#include "tracefs/dynamic.h"

static void parse_as(enum probe_kind kind, const uint8_t *data, size_t size)
{
	_cleanup_(definitions_free) struct definition_list list = {};
	_free_ char *listing = xstrndup((const char *)data, size);
	char *profile = strchrnul(listing, '\f');

	if (*profile)
		*profile++ = '\0';
	definitions_parse(kind, listing, &list);
	definitions_add_counts(profile, &list, 0);
	array_for_each(definition, &list) {
		require(strstr(definition->line, definition->group));
		require(strstr(definition->line, definition->name));
		require(strstr(definition->line, definition->location));
		require(strstr(definition->line, definition->arguments));
		require(!strchr(definition->line, '\n'));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	parse_as(KPROBE, data, size);
	parse_as(UPROBE, data, size);
	return 0;
}
