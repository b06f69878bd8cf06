#include "bpf/memory_map.h"

#include <bpf/btf.h>
#include <sys/param.h>
#include <unistd.h>

#include "symbols/dwarf/type.h"

#define KFENCE_DEFAULT_OBJECTS 255
#define PER_CPU_UNIT_MAX (4ULL << 20)

struct reader {
	struct memory_reader for_arch;
	struct aggregator *aggregator;
	struct kernel *kernel;
	const struct arch_kernel *arch;
};

static struct type find_struct(const struct btf *btf, const char *name)
{
	int id = btf ? btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT) : -1;

	return id > 0 ? type_from_btf(btf, id) : (struct type){};
}

long btf_member_offset(const struct btf *btf, const char *struct_name, const char *member)
{
	struct member found;

	return type_find_member(find_struct(btf, struct_name), member, &found)
		       ? (long)(found.bit_offset / 8)
		       : -1;
}

void layout_choose_functions(struct aggregator *aggregator, const struct btf *btf)
{
	struct lprobe *skeleton = aggregator_skeleton(aggregator);

	if (!btf)
		return;
	skeleton->rodata->has_get_kmem_cache =
		btf__find_by_name_kind(btf, "bpf_get_kmem_cache", BTF_KIND_FUNC) > 0;
	if (btf__find_by_name_kind(btf, "bpf_rdonly_cast", BTF_KIND_FUNC) > 0)
		skeleton->rodata->word_type =
			MAX(0, btf__find_by_name_kind(btf, "__kernel_timespec", BTF_KIND_STRUCT));
}

static const struct ksym *find(const struct reader *reader, const char *name)
{
	return name ? kallsyms_unique(kernel_kallsyms(reader->kernel), NULL, name) : NULL;
}

/* One word of a variable, or 0. */
static uint64_t read_variable(const struct reader *reader, const char *name, size_t index)
{
	const struct ksym *symbol = find(reader, name);
	uint64_t word;

	if (!symbol || !symbol->address.value ||
	    !aggregator_read_kernel(reader->aggregator,
				    symbol->address.value + index * sizeof(word), &word,
				    sizeof(word)))
		return 0;
	return word;
}

/* KASLR stretches the gap after the direct map, which with five levels is far more than the rest.
 */
struct address_range layout_page_array(uint64_t start, struct address_range direct_map,
				       uint32_t page_shift, uint32_t struct_size)
{
	uint64_t size = (direct_map.size >> page_shift) * struct_size;
	uint64_t limit = arch_running()->kernel.page_array_limit;

	return (struct address_range){ start, start < limit ? MIN(size, limit - start) : 0 };
}

static uint64_t variable_for_arch(const struct memory_reader *reader, const char *name)
{
	return read_variable((const struct reader *)reader, name, 0);
}

static bool read_for_arch(const struct memory_reader *reader, uint64_t address, void *into,
			  size_t size)
{
	return aggregator_read_kernel(((const struct reader *)reader)->aggregator, address, into,
				      size);
}

static void describe_pages(struct reader *reader, struct memory_layout *memory)
{
	uint64_t struct_size = type_size(find_struct(kernel_btf(reader->kernel), "page"));
	const struct ksym *text = find(reader, "_stext");
	struct arch_memory found = {};

	reader->for_arch = (struct memory_reader){ variable_for_arch, read_for_arch,
						   text ? text->address.value : 0, struct_size,
						   memory->page_shift };
	reader->arch->describe_memory(&reader->for_arch, &found);
	memory->above_addresses = ~0ULL << found.address_bits;
	memory->page_levels = found.page_levels;
	if (reader->for_arch.text)
		memory->statics = (struct address_range){ found.statics, found.statics_size };
	if (!found.direct_map || found.direct_map_end <= found.direct_map || !found.page_array ||
	    !struct_size)
		return;
	memory->direct_map =
		(struct address_range){ found.direct_map, found.direct_map_end - found.direct_map };
	memory->physical_start = found.physical_start;
	memory->page_array = layout_page_array(found.page_array, memory->direct_map,
					       memory->page_shift, struct_size);
}

static void describe_kfence(const struct reader *reader, struct memory_layout *memory)
{
	uint64_t pool = read_variable(reader, "__kfence_pool", 0), objects = KFENCE_DEFAULT_OBJECTS;
	const char *option =
		pool ? kernel_config(reader->kernel, "CONFIG_KFENCE_NUM_OBJECTS") : NULL;

	if (option)
		parse_u64(option, 10, &objects);
	if (pool)
		memory->kfence_pool =
			(struct address_range){ pool, (objects + 1) * 2 << memory->page_shift };
}

static void describe_nodes(const struct reader *reader, struct memory_layout *memory)
{
	const struct ksym *only = find(reader, "contig_page_data");
	uint32_t count = read_variable(reader, "nr_node_ids", 0);

	if (only && only->address.value)
		memory->nodes[memory->node_count++] = only->address.value;
	for (uint32_t i = 0; i < count && memory->node_count < NODES_MAX; i++) {
		uint64_t node = read_variable(reader, "node_data", i);

		if (node)
			memory->nodes[memory->node_count++] = node;
	}
}

static void describe_preemption(const struct reader *reader, struct memory_layout *memory)
{
	const struct ksym *symbol = find(reader, reader->arch->preempt_count);
	struct cpu_state *cpus = aggregator_memory(reader->aggregator)->cpus;
	/* The change that counts disabled interrupts there (Linux 7.3) moved these bits up. */
	bool moved = find(reader, "local_interrupt_disable_state");
	long offset = 0;

	if (!symbol) {
		symbol = find(reader, reader->arch->preempt_count_struct);
		offset = symbol ? btf_member_offset(kernel_btf(reader->kernel), symbol->name,
						    "preempt_count")
				: -1;
	}
	memory->hardirq_mask = moved ? 0x0f000000 : 0x000f0000;
	memory->nmi_mask = moved ? 0x70000000 : 0x00f00000;
	if (offset < 0)
		return;
	for (uint32_t cpu = 0; cpu < aggregator_settings(reader->aggregator)->cpu_count; cpu++) {
		uint64_t base = read_variable(reader, "__per_cpu_offset", cpu);

		if (base)
			cpus[cpu].preempt_count_address = base + symbol->address.value + offset;
	}
}

static void describe_per_cpu(const struct reader *reader, struct memory_layout *memory)
{
	uint32_t cpus = aggregator_settings(reader->aggregator)->cpu_count;
	const struct ksym *first = find(reader, "__per_cpu_start"),
			  *end = find(reader, "__per_cpu_end");
	uint64_t low, high;

	if (!first || !end)
		return;
	low = read_variable(reader, "__per_cpu_offset", 0) + first->address.value;
	high = read_variable(reader, "__per_cpu_offset", cpus - 1) + end->address.value;
	/* With several nodes, all kinds of memory lie between the CPUs' areas. */
	if (high - low <= cpus * PER_CPU_UNIT_MAX)
		memory->per_cpu = (struct address_range){ low, high - low };
}

/* These two give an empty range for what the kernel lacks or hides. */
static struct address_range range_between(const struct reader *reader, const char *first_name,
					  const char *end_name)
{
	const struct ksym *first = find(reader, first_name), *end = find(reader, end_name);

	if (!first || !end)
		return (struct address_range){};
	return (struct address_range){ first->address.value,
				       end->address.value - first->address.value };
}

static struct address_range range_of_function(const struct reader *reader, const char *name)
{
	const struct ksym *function = find(reader, name);
	uint64_t size;

	if (!function || !function->address.value ||
	    !kallsyms_at(kernel_kallsyms(reader->kernel), function->address, &size))
		return (struct address_range){};
	return (struct address_range){ function->address.value, size };
}

/* The outermost frame of an interrupt: one of the entry stubs, or of these functions. */
static void describe_interrupts(const struct reader *reader, struct memory_layout *memory)
{
	const char *const *own = reader->arch->interrupt_entries;
	const char *functions[INTERRUPT_ENTRIES - 1] = { "handle_softirqs", "__do_softirq", own[0],
							 own[1], own[2] };

	memory->interrupt_entries[0] =
		range_between(reader, "__irqentry_text_start", "__irqentry_text_end");
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		memory->interrupt_entries[1 + i] = range_of_function(reader, functions[i]);
}

static void describe_stack_ends(const struct reader *reader, struct memory_layout *memory)
{
	memory->entry_code = range_between(reader, "__entry_text_start", "__entry_text_end");
	memory->tracer = range_of_function(reader, "bpf_trace_run2");
	memory->stack_mover = range_of_function(reader, reader->arch->moves_stack_at_random);
}

void layout_describe(struct aggregator *aggregator, struct kernel *kernel)
{
	struct memory_layout *memory = &aggregator_memory(aggregator)->globals->memory;
	struct reader reader = { {}, aggregator, kernel, &arch_running()->kernel };

	memory->page_shift = __builtin_ctzl(sysconf(_SC_PAGESIZE));
	describe_pages(&reader, memory);
	describe_kfence(&reader, memory);
	describe_nodes(&reader, memory);
	describe_preemption(&reader, memory);
	describe_per_cpu(&reader, memory);
	describe_interrupts(&reader, memory);
	describe_stack_ends(&reader, memory);
}
