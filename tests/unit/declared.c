/* The text of --wait, the table of runtimes, and Go's table of functions. */
#include <string.h>

#include "locks/runtimes.h"
#include "probe/wait_spec.h"
#include "symbols/elf/pclntab.h"
#include "tests/unit/testing.h"
#include "util/file.h"

#define _wait_spec_ _cleanup_(wait_spec_free)

static void assert_parts(const char *text, const char *name, const char *begin, const char *end)
{
	_wait_spec_ struct wait_spec wait = {};

	assert_ok(wait_spec_parse_option(text, &wait));
	assert_string_equal(wait.name, name);
	assert_string_equal(wait.begin.text, begin);
	assert_string_equal(wait.ends.count ? wait.ends.items[0].text : "", end);
}

TEST(a_wait_is_cut_only_at_its_own_signs)
{
	assert_parts(" f ", "f", "f", "");
	assert_parts("row-lock=f  a->b:string", "row-lock", "f  a->b:string", "");
	assert_parts("%p:a..%p:b k=arg1", "%p:a..%p:b", "%p:a k=arg1", "%p:b");
	assert_parts("f:3..f%return", "f:3..f%return", "f:3", "f%return");
	assert_parts("log(char const*, ...)", "log(char const*, ...)", "log(char const*, ...)", "");
	assert_parts("x=f@../a.c..g@b/../c.c", "x", "f@../a.c", "g@b/../c.c");
	assert_parts("main.(*T).Run", "main.(*T).Run", "main.(*T).Run", "");
	assert_parts("a<b, c>::d this", "a<b, c>::d", "a<b, c>::d this", "");
}

TEST(a_malformed_wait_is_a_usage_error)
{
	static const char *const texts[] = { "",	"=f",	   "n=",   "f..",    "..g",
					     "f..g..h", "f a b",   "%p:m", "f:3",    "f%return",
					     "n=m=f",	"f $vars", "f\ng", "f a..g", "f(..g" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		_wait_spec_ struct wait_spec wait = {};
		_cleanup_(error_freep) struct error *err = wait_spec_parse_option(texts[i], &wait);

		if (!err || err->code != ERROR_USAGE)
			fail_msg("'%s' was taken", texts[i]);
	}
}

TEST(any_text_is_refused_or_has_a_name_and_a_beginning)
{
	struct random random = random_start();
	char text[24];

	for (int i = 0; i < 20000; i++) {
		_wait_spec_ struct wait_spec wait = {};

		random_text(&random, text, sizeof(text), "fg....=%: ()<>\\@/1");
		if (!error_ignore(wait_spec_parse_option(text, &wait)))
			assert_true(*wait.name && (wait.begin.function || wait.begin.file));
	}
}

TEST(every_row_of_the_runtimes_is_well_formed)
{
	for (size_t i = 0; i < runtime_wait_count; i++) {
		const struct runtime_wait *row = &runtime_waits[i];
		_wait_spec_ struct wait_spec wait = {};

		assert_ok(wait_spec_parse(row->spec, &wait));
		assert_int_equal(wait.begin.arguments.count, 1 + !!row->modes + !!row->object);
	}
}

/* Returns how many of its functions have a line. */
static size_t walk_functions(const struct text *bytes)
{
	_cleanup_(image_freep) struct image *image = NULL;
	struct elf_file *file;
	size_t count = 0;

	assert_ok(elf_file_from_memory("bank", bytes->data, bytes->length, &file));
	assert_ok(image_from_file(file, NULL, NULL, &image));
	array_for_each(symbol, image_symbol_array(image)) {
		_array_ struct go_frames frames = {};

		assert_true(symbol->site.offset + symbol->size <= symbol->site.section->size);
		count += pclntab_frames_at(image, site_add(symbol->site, symbol->size / 2),
					   &frames) &&
			 frames.items[0].line;
		pclntab_frame_size(image, symbol->site, &(int64_t){ 0 });
	}
	return count;
}

TEST(a_damaged_table_of_go_functions_is_read_within_its_bounds)
{
	_free_ char *path =
		xasprintf("%s/fixtures/declared/bank-stripped", getenv("BUILD") ?: "build");
	struct random random = random_start();
	_cleanup_(elf_file_closep) struct elf_file *file = NULL;
	_text_ struct text bytes = {};
	GElf_Shdr table;

	assert_ok(elf_file_open(path, &file));
	assert_non_null(gelf_getshdr(elf_file_section(file, ".gopclntab"), &table));
	assert_ok(file_read(path, &bytes));
	assert_true(walk_functions(&bytes) > 1000);
	for (int round = 0; round < 30; round++) {
		for (int i = 0; i < 500; i++)
			bytes.data[table.sh_offset + random_below(&random, table.sh_size)] =
				(char)random_next(&random);
		if (round >= 20)
			bytes.data[table.sh_offset + 8 + random_below(&random, 64)] =
				(char)random_next(&random);
		walk_functions(&bytes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wait_is_cut_only_at_its_own_signs),
		cmocka_unit_test(a_malformed_wait_is_a_usage_error),
		cmocka_unit_test(any_text_is_refused_or_has_a_name_and_a_beginning),
		cmocka_unit_test(every_row_of_the_runtimes_is_well_formed),
		cmocka_unit_test(a_damaged_table_of_go_functions_is_read_within_its_bounds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
