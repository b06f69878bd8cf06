/* Frames without unwind data, and the names of generated code. */
#include "tests/unit/testing.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <inttypes.h>

#include "analysis/perf_map.h"
#include "symbols/code/frame_walk.h"
#include "symbols/code/function.h"

/* The compiler's unwind data for the C library is the truth. */
TEST(the_code_gives_the_frame_that_the_unwind_data_has)
{
	_cleanup_(image_freep) struct image *image = NULL;
	size_t calls = 0, right = 0, wrong = 0;
	Dl_info library;

	assert_true(dladdr(gnu_get_libc_version(), &library));
	assert_ok(image_open(library.dli_fname, &(struct search_paths){}, &image));
	array_for_each(symbol, image_symbol_array(image)) {
		_cleanup_(function_freep) struct function *function = NULL;

		if (calls > 3000 || symbol->kind != SYMBOL_FUNCTION || !symbol->size ||
		    error_ignore(function_read(image, symbol, &function)))
			continue;
		array_for_each(insn, &function->insns) {
			struct frame_layout truth, found;

			if (insn->flow != FLOW_CALL ||
			    !frame_layout_at(image, insn->site, &truth) ||
			    !function_insn_after(function, insn) ||
			    function_block_of(function, insn) !=
				    function_block_of(function,
						      function_insn_after(function, insn)))
				continue;
			calls++;
			if (!frame_layout_by_code(image, insn_end(insn), &found) ||
			    truth.from_frame_pointer)
				continue;
			if (found.size == truth.size &&
			    found.saved_frame_pointer == truth.saved_frame_pointer)
				right++;
			else
				wrong++;
		}
	}
	print_message("%zu calls: %zu right, %zu wrong\n", calls, right, wrong);
	assert_true(right > 100);
	assert_true(wrong * 100 <= right);
}

TEST(a_perf_map_names_an_address_by_its_last_line)
{
	struct random random = random_start();
	const char *owners[256] = {}, *names[] = { "void Till.ringUp()", "a b", "~x" };
	_text_ struct text map = {};

	for (int i = 0; i < 30; i++) {
		uint64_t start = random_below(&random, 240), size = random_below(&random, 16);
		const char *name = names[random_below(&random, ARRAY_SIZE(names))];

		text_printf(&map,
			    i % 2 ? "0x%016" PRIx64 " 0x%" PRIx64 " %s\r\n\n"
				  : "%" PRIx64 " %" PRIx64 " %s\n",
			    0x1000 + start, size, name);
		while (size--)
			owners[start + size] = name;
	}
	for (size_t i = 0; i < ARRAY_SIZE(owners); i++) {
		_free_ char *name = perf_map_name(map.data, 0x1000 + i);

		assert_true(str_equal(name, owners[i]));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_code_gives_the_frame_that_the_unwind_data_has),
		cmocka_unit_test(a_perf_map_names_an_address_by_its_last_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
