/* Reads the bytes as a USDT note, and as the other small things that programs bring with them. */
#include "symbols/user/usdt.h"

#include "symbols/dwarf/source_name.h"
#include "symbols/user/loader.h"
#include "tests/fuzz/target.h"

static void parse_operands(const char *arguments)
{
	_cleanup_(marker_operands_free) struct marker_operands operands = {};

	marker_operands_parse(arch_of(EM_X86_64), arguments, &operands);
	array_for_each(operand, &operands) {
		require(operand->kind != OPERAND_STATIC || operand->symbol);
		require((operand->kind != OPERAND_REGISTER && operand->kind != OPERAND_MEMORY) ||
			operand->register_name);
	}
}

static void match_name(const char *name, bool is_go)
{
	_cleanup_(name_pattern_free) struct name_pattern pattern = {};

	name_pattern_init(&pattern, name, is_go);
	name_pattern_matches(&pattern, name);
	name_pattern_may_match(&pattern, name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_array_ struct marker_list markers = {};
	_strings_ struct strings paths = {};
	_text_ struct text text = {};

	marker_parse_note((const char *)data, size, (struct link_address){ size % 2 * 4096 },
			  &markers);
	array_for_each(marker, &markers) {
		require(marker->provider && marker->name);
		parse_operands(marker->arguments);
	}
	text_add_bytes(&text, data, size);
	parse_operands(text.data);
	free(notes_build_id(data, size));
	loader_cache_search(&text, "libc", &paths);
	match_name(text.data, size % 2);
	return 0;
}
