/* What differs by processor and by distribution, for the machines that no guest stands for. */
#include <elf.h>
#include <string.h>
#include <sys/param.h>

#include "arch/arch.h"
#include "symbols/elf/debug_package.h"
#include "symbols/user/usdt.h"
#include "tests/unit/testing.h"

static void assert_hint(const char *os_release, const char *release, const char *expected)
{
	_free_ char *hint = debug_package_hint_for(os_release, release);

	assert_string_equal(hint, expected);
}

TEST(each_distribution_is_told_its_own_debug_package)
{
	assert_hint("ID=debian\n", "6.1.0-9-arm64", "apt install linux-image-6.1.0-9-arm64-dbg");
	assert_hint("ID=ubuntu\r\nID_LIKE=debian\r\n", "6.8.0-31-aws",
		    "apt install linux-image-6.8.0-31-aws-dbgsym, with the ddebs archive enabled");
	assert_hint("ID=fedora\n", "6.9.4-200.fc40.x86_64",
		    "dnf debuginfo-install kernel-6.9.4-200.fc40.x86_64");
	assert_hint("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n", "5.14.0-427.el9.aarch64+64k",
		    "dnf debuginfo-install kernel-64k-5.14.0-427.el9.aarch64");
	assert_hint("ID=\"sles\"\n", "6.4.0-150600.8-azure",
		    "zypper --plus-content debug install kernel-azure-debuginfo");
	assert_hint("ID=\"opensuse-leap\"\n", "6.4.0-150600.21-default",
		    "zypper --plus-content debug install kernel-default-debuginfo");
	assert_hint("NAME=\"not debian\"\nID=alpine\n", "6.6.3-0-lts",
		    "install the debug package of kernel 6.6.3-0-lts");
}

TEST(an_arm64_markers_operands_may_have_spaces_in_them)
{
	_cleanup_(marker_operands_free) struct marker_operands found = {};

	marker_operands_parse(arch_of(EM_AARCH64),
			      "-4@x1 8@[sp, 16] 2@-7 8@[x3] 8@[x1, x2] 4@[x29, -20] 8@x31", &found);
	assert_int_equal(found.count, 7);
	assert_true(found.items[0].kind == OPERAND_REGISTER &&
		    str_equal(found.items[0].type, "s32"));
	assert_true(found.items[1].kind == OPERAND_MEMORY && found.items[1].value == 16);
	assert_string_equal(found.items[1].register_name, "sp");
	assert_true(found.items[2].kind == OPERAND_CONSTANT && found.items[2].value == -7);
	assert_true(found.items[3].kind == OPERAND_MEMORY && !found.items[3].value);
	assert_int_equal(found.items[4].kind, OPERAND_UNREADABLE);
	assert_true(found.items[5].kind == OPERAND_MEMORY && found.items[5].value == -20);
	assert_int_equal(found.items[6].kind, OPERAND_UNREADABLE);
}

#define ROOTS 0x10000000
#define ROOT 0x20000000
#define PAGE_STRUCT_SIZE 64

/* A kernel that is laid out by the rules of Documentation/arch/arm64/memory.rst. */
struct machine {
	struct memory_reader reader;
	uint64_t page_offset, vmemmap_start, memory_end, plugged_in;
	int64_t memstart;
};

static uint64_t machine_variable(const struct memory_reader *reader, const char *name)
{
	const struct machine *machine = (const struct machine *)reader;

	if (str_equal(name, "high_memory"))
		return machine->page_offset + machine->memory_end - machine->memstart;
	if (str_equal(name, "max_pfn"))
		return (machine->memory_end + machine->plugged_in) >> reader->page_shift;
	return str_equal(name, "mem_section") ? ROOTS : (uint64_t)machine->memstart;
}

static bool machine_read(const struct memory_reader *reader, uint64_t address, void *into,
			 size_t size)
{
	const struct machine *machine = (const struct machine *)reader;
	uint64_t *words = memset(into, 0, size);

	if (address == ROOTS + size)
		words[3] = ROOT;
	if (address == ROOT)
		words[16] = (machine->vmemmap_start -
			     (machine->memstart >> reader->page_shift) * PAGE_STRUCT_SIZE) |
			    0xf;
	return true;
}

TEST(arm64s_direct_map_is_found_for_every_page_size_and_address_width)
{
	static const struct {
		unsigned int page_shift, bits;
		uint64_t end;
	} kinds[] = {
		{ 12, 39, 0xffffffc000000000 }, { 12, 48, 0xffff800000000000 },
		{ 12, 52, 0xffff800000000000 }, { 14, 47, 0xffffc00000000000 },
		{ 14, 52, 0xffffc00000000000 }, { 16, 42, 0xfffffe0000000000 },
		{ 16, 48, 0xffff800000000000 }, { 16, 52, 0xffff800000000000 },
	};
	struct random random = random_start();

	for (size_t i = 0; i < 100 * ARRAY_SIZE(kinds); i++) {
		unsigned int bits = kinds[i % ARRAY_SIZE(kinds)].bits;
		uint64_t end = kinds[i % ARRAY_SIZE(kinds)].end, gigabyte = 1ULL << 30;
		struct machine machine = {
			{ machine_variable, machine_read, .page_struct_size = PAGE_STRUCT_SIZE,
			  .page_shift = kinds[i % ARRAY_SIZE(kinds)].page_shift },
			.page_offset = -(1ULL << bits),
			.vmemmap_start = -(1ULL << (bits - 5)),
			.memory_end = (2 + random_below(&random, 64)) * gigabyte,
			.plugged_in = random_below(&random, 32) * gigabyte,
		};
		uint64_t room = (end - machine.page_offset) / gigabyte - 128;
		struct arch_memory found = {};

		machine.memstart = (int64_t)((1 - random_below(&random, room)) * gigabyte);
		arch_of(EM_AARCH64)->kernel.describe_memory(&machine.reader, &found);
		assert_int_equal(found.direct_map, machine.page_offset);
		assert_int_equal(found.direct_map_end, end);
		assert_int_equal(found.page_array, machine.vmemmap_start);
		assert_int_equal(found.physical_start, machine.memstart);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_distribution_is_told_its_own_debug_package),
		cmocka_unit_test(an_arm64_markers_operands_may_have_spaces_in_them),
		cmocka_unit_test(arm64s_direct_map_is_found_for_every_page_size_and_address_width),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
