/* Parses /proc/kallsyms, and looks each symbol up again by name and by address. */
#include "symbols/kernel/kallsyms.h"

#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(kallsyms_free) struct kallsyms kallsyms = {};

	kallsyms_parse(&kallsyms, xstrndup((const char *)data, size));
	array_for_each(symbol, &kallsyms) {
		const struct ksym *unique =
			kallsyms_unique(&kallsyms, symbol->module, symbol->name);
		const struct ksym *nearest;
		_array_ struct ksym_list named = {};
		uint64_t gap;

		kallsyms_named(&kallsyms, symbol->name, &named);
		require(named.count);
		require(!unique || str_equal(unique->name, symbol->name));
		nearest = kallsyms_at(&kallsyms, symbol->address, &gap);
		require(!nearest || nearest->address.value <= symbol->address.value);
		require(kallsyms_in_order(&kallsyms, symbol - kallsyms.items));
	}
	return 0;
}
