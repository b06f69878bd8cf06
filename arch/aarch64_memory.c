/* How an arm64 kernel lays out its memory, which depends on its page size and address width. */
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "arch/aarch64.h"

#define USUAL_BITS 48
#define WIDE_BITS 52
#define NARROWEST_BITS 36
/* Modules lie within reach of vmlinux's adrp, on either side. */
#define MODULE_REACH (1ULL << 31)
#define SECTION_FLAGS 0xffULL
#define WORDS_AT_ONCE 512
/* Enough for memory that starts anywhere below 2^48. */
#define SECTION_ROOTS 8192

/* A stack starts at the top of the usual range. More than that is given only to who asks for it. */
static unsigned int measure_address_bits(void)
{
	size_t size = sysconf(_SC_PAGESIZE);
	void *page = mmap((void *)(1ULL << (WIDE_BITS - 1)), size, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uintptr_t highest = (uintptr_t)*environ | (uintptr_t)__builtin_frame_address(0);

	if (page != MAP_FAILED) {
		highest |= (uintptr_t)page;
		munmap(page, size);
	}
	return 64 - __builtin_clzl(highest);
}

unsigned int aarch64_address_bits(void)
{
	static _Atomic unsigned int bits;

	if (!bits)
		bits = measure_address_bits();
	return bits;
}

static uint64_t first_nonzero(const struct memory_reader *reader, uint64_t address, size_t count)
{
	uint64_t words[WORDS_AT_ONCE];

	for (size_t done = 0; address && done < count; done += WORDS_AT_ONCE) {
		if (!reader->read(reader, address + done * sizeof(*words), words, sizeof(words)))
			break;
		for (size_t i = 0; i < WORDS_AT_ONCE; i++)
			if (words[i])
				return words[i];
	}
	return 0;
}

/* Where it lies has changed with the kernel, but each section of memory has a pointer to it. */
static uint64_t page_of_frame_zero(const struct memory_reader *reader)
{
	uint64_t root =
		first_nonzero(reader, reader->variable(reader, "mem_section"), SECTION_ROOTS);

	return first_nonzero(reader, root, (1UL << reader->page_shift) / sizeof(uint64_t)) &
	       ~SECTION_FLAGS;
}

/*
 * The direct map starts at -2^VA_BITS, which no variable has. It follows from where the end of
 * memory is mapped, and that is only a little off once more has been plugged in.
 */
static unsigned int configured_bits(uint64_t rough_start)
{
	unsigned int bits = NARROWEST_BITS;

	while (bits < WIDE_BITS && -rough_start > 3ULL << (bits - 1))
		bits++;
	return bits;
}

void aarch64_describe_memory(const struct memory_reader *reader, struct arch_memory *memory)
{
	uint64_t high = reader->variable(reader, "high_memory");
	int64_t first = (int64_t)reader->variable(reader, "memstart_addr");
	uint64_t last = reader->variable(reader, "max_pfn") << reader->page_shift;
	uint64_t pages = page_of_frame_zero(reader);
	unsigned int bits = configured_bits(high - (last - first));

	memory->address_bits = aarch64_address_bits();
	memory->page_levels =
		howmany(memory->address_bits - reader->page_shift, reader->page_shift - 3);
	memory->statics = reader->text - MODULE_REACH;
	memory->statics_size = 2 * MODULE_REACH;
	if (!high || !last || !pages)
		return;
	memory->direct_map = -(1ULL << bits);
	/* A kernel for 52 bits keeps all else within the widest range that every processor has. */
	if (bits > USUAL_BITS)
		bits = reader->page_shift == 14 ? USUAL_BITS - 1 : USUAL_BITS;
	memory->direct_map_end = -(1ULL << (bits - 1));
	memory->physical_start = first;
	memory->page_array = pages + (first >> reader->page_shift) * reader->page_struct_size;
}
