/*
 * Plans against a recorded kernel whose functions are in other places than in its file. The test
 * makes the layout, so it knows where each function really is.
 */
#include "symbols/kernel/kaslr.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "probe/kernel_target.h"
#include "probe/plan.h"
#include "tests/unit/testing.h"
#include "util/file.h"

#define TEXT_START 0xffffffffa0000000
#define FUNCTION_LIMIT 32

struct machine {
	char root[32];
	struct target *target;
	const struct symbol *functions[FUNCTION_LIMIT];
	uint64_t addresses[FUNCTION_LIMIT];
	size_t count;
};

static char *fixture_path(void)
{
	return xasprintf("%s/fixtures/tiny-vmlinux", getenv("BUILD") ?: "build");
}

static void record(const struct machine *machine, const char *path, const void *bytes, size_t size)
{
	_free_ char *full = xasprintf("%s/%s", machine->root, path);

	for (char *slash = full + strlen(machine->root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(full, 0700);
		*slash = '/';
	}
	assert_ok(file_replace(full, bytes, size));
}

/* "flanked" in the first file shares a section with its neighbours, and moves with them. */
static bool follows_previous(const struct machine *machine, size_t i)
{
	return i && (str_starts(machine->functions[i - 1]->name, "left") ||
		     str_starts(machine->functions[i]->name, "right"));
}

static void shuffle(struct machine *machine, struct random *random)
{
	uint64_t next = TEXT_START + 4096;

	memset(machine->addresses, 0, sizeof(machine->addresses));
	for (size_t placed = 0; placed < machine->count;) {
		size_t i = random_below(random, machine->count);

		if (machine->addresses[i] || follows_previous(machine, i))
			continue;
		do {
			machine->addresses[i] = next;
			next += machine->functions[i]->size;
			placed++;
		} while (++i < machine->count && follows_previous(machine, i));
	}
}

/* With no @random, the functions only KASLR offset, as under plain KASLR. */
static void boot(struct machine *machine, struct image *file, struct random *random)
{
	_free_ char *path = fixture_path();
	const struct search_paths paths = { .vmlinux = path };
	const Elf_Data *note = elf_file_data(image_file(file), ".note.gnu.build-id");
	uint64_t kaslr_offset =
			 TEXT_START - site_link(image_unique_symbol(file, "_stext")->site).value,
		 end = 0;
	_text_ struct text kallsyms = {};
	size_t count = image_symbol_array(file)->count;
	const struct symbol *symbols = image_symbol_array(file)->items;

	*machine = (struct machine){ .root = "/tmp/lprobe-layout-XXXXXX" };
	assert_non_null(mkdtemp(machine->root));
	for (size_t i = 0; i < count; i++) {
		machine->functions[machine->count] = &symbols[i];
		machine->addresses[machine->count] =
			site_link(symbols[i].site).value + kaslr_offset;
		machine->count += symbols[i].kind == SYMBOL_FUNCTION;
	}
	if (random)
		shuffle(machine, random);
	text_printf(&kallsyms, "%" PRIx64 " T _stext\n", (uint64_t)TEXT_START);
	for (size_t i = 0; i < machine->count; i++) {
		text_printf(&kallsyms, "%" PRIx64 " t %s\n", machine->addresses[i],
			    machine->functions[i]->name);
		if (machine->addresses[i] >= end)
			end = machine->addresses[i] + machine->functions[i]->size;
	}
	text_printf(&kallsyms, "%" PRIx64 " T _etext\n", end);
	record(machine, "proc/kallsyms", kallsyms.data, kallsyms.length);
	record(machine, "sys/kernel/notes", note->d_buf, note->d_size);
	assert_ok(kernel_target_for(kernel_new_recorded(machine->root, &paths), NULL, &paths,
				    NEED_RUNNING, &machine->target));
}

static void halt(struct machine *machine)
{
	static const char *const paths[] = { "proc/kallsyms", "proc", "sys/kernel/notes",
					     "sys/kernel",    "sys",  "" };

	target_free(machine->target);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		_free_ char *path = xasprintf("%s/%s", machine->root, paths[i]);

		assert_int_equal(remove(path), 0);
	}
}

/* Where the kernel would put a probe with this location. */
static uint64_t resolve(const struct machine *machine, const char *location)
{
	size_t length = strcspn(location, "+"), matches = 0;
	uint64_t address = 0;

	if (str_starts(location, "0x"))
		return strtoull(location, NULL, 16);
	for (size_t i = 0; i < machine->count; i++) {
		if (strlen(machine->functions[i]->name) == length &&
		    !strncmp(machine->functions[i]->name, location, length)) {
			address = machine->addresses[i] + strtoull(location + length + 1, NULL, 10);
			matches++;
		}
	}
	assert_int_equal(matches, 1);
	return address;
}

/* False if the SPEC is refused. Otherwise its probes must be exactly on those functions. */
static bool plans_exactly(const struct machine *machine, const char *name, const char *file,
			  uint64_t offset)
{
	_free_ char *text = xasprintf("%s%s%s+%" PRIu64, name, file ? "@" : "", file ?: "", offset);
	uint64_t planned = 0, wanted = 0;
	_plan_ struct plan plan = {};
	_spec_ struct spec spec = {};

	assert_ok(spec_parse(text, &spec));
	if (error_ignore(plan_add_spec(&plan, machine->target, &spec)))
		return false;
	for (size_t i = 0; i < machine->count; i++)
		if (str_equal(machine->functions[i]->name, name) &&
		    (!file || str_equal(machine->functions[i]->unit, file)))
			wanted += hash_bytes(&(uint64_t){ machine->addresses[i] + offset },
					     sizeof(uint64_t));
	array_for_each(event, &plan.events)
		array_for_each(probe, &event->probes)
			planned += hash_bytes(&(uint64_t){ resolve(machine, probe->location) },
					      sizeof(uint64_t));
	if (planned != wanted)
		fail_msg("%s is not probed where it is", text);
	return true;
}

static struct image *open_fixture(void)
{
	_free_ char *path = fixture_path();
	struct image *image = NULL;

	assert_ok(image_open(path, NULL, &image));
	return image;
}

TEST(in_a_kernel_that_only_slid_every_duplicate_is_told_apart)
{
	_cleanup_(image_freep) struct image *file = open_fixture();
	struct machine machine;

	boot(&machine, file, NULL);
	for (size_t i = 0; i < machine.count; i++)
		assert_true(plans_exactly(&machine, machine.functions[i]->name,
					  machine.functions[i]->unit, 5));
	halt(&machine);
}

TEST(in_any_shuffle_a_probe_is_right_or_refused)
{
	_cleanup_(image_freep) struct image *file = open_fixture();
	struct random random = random_start();
	size_t refusals = 0;

	for (int round = 0; round < 100; round++) {
		struct machine machine;

		boot(&machine, file, &random);
		for (size_t i = 0; i < machine.count; i++) {
			const struct symbol *function = machine.functions[i];
			bool picked = plans_exactly(&machine, function->name, function->unit, 3);

			assert_true(plans_exactly(&machine, function->name, NULL, 0));
			/* Sizes or neighbours tell all the others apart. */
			assert_true(picked || str_equal(function->name, "equal"));
			refusals += !picked;
		}
		halt(&machine);
	}
	assert_true(refusals > 150);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(in_a_kernel_that_only_slid_every_duplicate_is_told_apart),
		cmocka_unit_test(in_any_shuffle_a_probe_is_right_or_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
