/* Parses a SPEC. Nothing that is accepted may be able to start a second tracefs command. */
#include "probe/spec.h"

#include <string.h>

#include "probe/plan.h"
#include "tests/fuzz/target.h"
#include "tracefs/dynamic.h"

static bool is_one_word(const char *text)
{
	return !text || !strpbrk(text, " \t\r\n#");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_free_ char *text = xstrndup((const char *)data, size);
	_free_ char *event = event_name_from(text, "__return");
	_spec_ struct spec spec = {};

	require(event_name_is_valid(event));
	if (refused(spec_parse(text, &spec)))
		return 0;
	require(spec.function || (spec.file && spec.has_line));
	require(!spec.group || event_name_is_valid(spec.group));
	require(!spec.event || event_name_is_valid(spec.event));
	array_for_each(argument, &spec.arguments) {
		require(is_one_word(argument->name) && is_one_word(argument->type));
		require(argument->kind != ARGUMENT_RAW || is_one_word(argument->text));
	}
	return 0;
}
