#include "bpf/aggregator.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bpf/histogram.h"
#include "bpf/refusal.h"
#include "bpf/slim_btf.h"
#include "skeleton_loader.h"
#include "util/file.h"
#include "util/log.h"
#include "util/map.h"

#define CONTEXTS 4096
/* In weeks, a machine may come to have many more threads than it had at the start. */
#define LONG_RUN_CONTEXTS 16384
#define QUEUES 8192

static const uint32_t table_sizes[TABLE_COUNT] = {
	[TABLE_ROWS] = 4096,	[TABLE_SPARE_ROWS] = 1024,  [TABLE_STACKS] = 4096,
	[TABLE_CACHES] = 1024,	[TABLE_SCOPE_PATHS] = 2048, [TABLE_INSTANCES] = 16384,
	[TABLE_TASKS] = 16384,	[TABLE_CGROUPS] = 2048,	    [TABLE_HOLDERS] = 8192,
	[TABLE_OBJECTS] = 2048,
};

struct mapping {
	void *start;
	size_t size;
};

/* Without these, a copy's functions would be verified anew at every call, which takes minutes. */
struct function_table {
	const void *records; /* libbpf's, which last as long as the object */
	uint32_t count, record_size;
};

struct aggregator {
	struct lprobe *skeleton;
	int handler;
	struct map function_tables; /* by the name of a SEC("kprobe") program */
	int types_fd;		    /* where libbpf will look for the kernel's types */
	uint32_t scale, scope_count;
	struct aggregator_memory memory;
	struct {
		ARRAY_OF(struct mapping);
	} mappings;
	pthread_mutex_t bytes_lock;  /* for kernel_bytes, which the sampler's thread reads too */
	pthread_mutex_t copies_lock; /* the thread that arms runtimes makes some too */
	struct descriptor_list copies;
};

static _printf_(2, 0) int log_libbpf(enum libbpf_print_level level, const char *format,
				     va_list args)
{
	_free_ char *text = NULL;

	if (level == LIBBPF_DEBUG)
		return 0;
	text = xvasprintf(format, args);
	for (char *rest = text, *line; (line = next_line(&rest));)
		log_text(LOG_DEBUG, line);
	return 0;
}

struct lprobe *aggregator_skeleton(const struct aggregator *aggregator)
{
	return aggregator->skeleton;
}

void use_program(struct bpf_program *program)
{
	bpf_program__set_autoload(program, true);
}

void use_map(struct bpf_map *map, uint32_t entries)
{
	bpf_map__set_autocreate(map, true);
	if (entries)
		bpf_map__set_max_entries(map, entries);
}

struct settings *aggregator_settings(struct aggregator *aggregator)
{
	return &aggregator->skeleton->rodata->settings;
}

uint32_t aggregator_stack_ids(const struct aggregator *aggregator)
{
	return 1 + table_sizes[TABLE_STACKS] * aggregator->scale *
			   aggregator->skeleton->rodata->settings.bank_count;
}

uint32_t aggregator_row_ids(const struct aggregator *aggregator)
{
	return 1 + table_sizes[TABLE_ROWS] * aggregator->scale *
			   aggregator->skeleton->rodata->settings.bank_count;
}

uint32_t aggregator_add_scope(struct aggregator *aggregator)
{
	aggregator->skeleton->rodata->settings.scopes = true;
	return aggregator->scope_count++;
}

uint32_t aggregator_scope_count(const struct aggregator *aggregator)
{
	return aggregator->scope_count;
}

/* libbpf 1.1 shows a program's function table only to a handler that runs just before the load. */
static int keep_function_table(struct bpf_program *program, struct bpf_prog_load_opts *options,
			       long cookie)
{
	struct aggregator *aggregator = (struct aggregator *)cookie;
	struct function_table table = { options->func_info, options->func_info_cnt,
					options->func_info_rec_size };

	*map_slot_string(&aggregator->function_tables, bpf_program__name(program)) =
		xmemdup(&table, sizeof(table));
	return 0;
}

struct error *aggregator_open(uint32_t scale, struct aggregator **opened)
{
	_cleanup_(aggregator_closep) struct aggregator *aggregator =
		xcalloc(1, sizeof(*aggregator));
	LIBBPF_OPTS(libbpf_prog_handler_opts, handler, .cookie = (long)aggregator,
		    .prog_prepare_load_fn = keep_function_table);
	int types_fd = aggregator->types_fd = memfd_create("lprobe-btf", MFD_CLOEXEC);
	_free_ char *types_path = xasprintf("/proc/self/fd/%d", types_fd);
	LIBBPF_OPTS(bpf_object_open_opts, options, .btf_custom_path = types_path);
	int cpus = libbpf_num_possible_cpus();
	struct bpf_program *program;
	struct lprobe *skeleton;
	struct bpf_map *map;

	if (types_fd < 0)
		return error_errno(errno, "cannot make a file in memory");
	if (cpus < 0)
		return error_hint(error_errno(-cpus, "cannot count the CPUs"), "is /sys mounted?");
	libbpf_set_print(log_libbpf);
	aggregator->handler =
		libbpf_register_prog_handler("kprobe", BPF_PROG_TYPE_KPROBE, 0, &handler);
	aggregator->skeleton = skeleton = lprobe__open_opts(&options);
	if (!skeleton)
		return error_errno(errno, "cannot open the built-in BPF object");
	bpf_object__for_each_program(program, skeleton->obj)
		bpf_program__set_autoload(program, false);
	bpf_object__for_each_map(map, skeleton->obj)
		bpf_map__set_autocreate(map, bpf_map__is_internal(map));
	aggregator->scale = scale;
	skeleton->rodata->settings =
		(struct settings){ .bank_count = 1, .cpu_count = cpus, .types = UINT32_MAX };
	for (uint64_t step = 0; step < BUCKET_STEPS; step++)
		skeleton->rodata->settings.short_buckets[step] =
			histogram_bucket(step << BUCKET_STEP_SHIFT);
	use_program(skeleton->progs.lp_read_kernel);
	use_program(skeleton->progs.lp_find_self);
	*opened = take(aggregator);
	return NULL;
}

/* Every thread that is there now may come to wait. */
static uint32_t context_count(const struct aggregator *aggregator)
{
	_free_ char *load = file_read_line("/proc/loadavg");
	const char *threads = load ? strchr(load, '/') : NULL;

	return (aggregator->skeleton->rodata->settings.bank_count > 1 ? LONG_RUN_CONTEXTS
								      : CONTEXTS) *
		       aggregator->scale +
	       (threads ? strtoul(threads + 1, NULL, 10) : 0);
}

static void size_maps(struct aggregator *aggregator)
{
	const struct lprobe *skeleton = aggregator->skeleton;
	/* A table without a map here goes on in that of the one before it. */
	struct bpf_map *const maps[TABLE_COUNT] = {
		[TABLE_ROWS] = skeleton->maps.rows,
		[TABLE_STACKS] = skeleton->maps.stacks,
		[TABLE_CACHES] = skeleton->maps.caches,
		[TABLE_OBJECTS] = skeleton->maps.objects,
		[TABLE_SCOPE_PATHS] = skeleton->maps.scope_paths,
		[TABLE_INSTANCES] = skeleton->maps.shares,
	};
	struct settings *settings = &aggregator->skeleton->rodata->settings;
	uint32_t slots = 0, ids = 0;
	struct bpf_map *map = NULL;

	for (size_t table = 0; table < TABLE_COUNT; table++) {
		uint32_t size = table_sizes[table] * aggregator->scale;

		/* Each scope is a path by itself, and may be one within a few others. */
		while (table == TABLE_SCOPE_PATHS && size < 4 * aggregator->scope_count)
			size *= 2;
		if (maps[table]) {
			map = maps[table];
			ids = 1;
		}
		settings->tables[table] = (struct table_layout){ slots, ids, size };
		slots += size * settings->bank_count;
		ids += size * settings->bank_count;
		use_map(map, ids);
	}
	settings->queue_count = QUEUES * aggregator->scale;
	use_map(skeleton->maps.slots, slots);
	use_map(skeleton->maps.queues, 1 + settings->queue_count);
	use_map(skeleton->maps.cpus, settings->cpu_count);
	use_map(skeleton->maps.scope_states, 1 + aggregator->scope_count * settings->cpu_count);
	/* With a third of the places free, a key is as good as sure to find one. */
	settings->context_count =
		(context_count(aggregator) + IN_NMI * settings->cpu_count) / 2 * 3;
	use_map(skeleton->maps.context_slots, settings->context_count);
	use_map(skeleton->maps.context_items, settings->context_count);
}

struct error *aggregator_map_array(struct aggregator *aggregator, const struct bpf_map *map,
				   void **items)
{
	size_t size = (((size_t)bpf_map__value_size(map) + 7) & ~7UL) * bpf_map__max_entries(map);
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (start == MAP_FAILED)
		return error_errno(errno, "cannot map the BPF map %s", bpf_map__name(map));
	array_push(&aggregator->mappings, (struct mapping){ start, size });
	*items = start;
	return NULL;
}

struct error *aggregator_load(struct aggregator *aggregator, const struct btf *kernel_types)
{
	struct aggregator_memory *memory = &aggregator->memory;
	struct lprobe *skeleton = aggregator->skeleton;
	int result;

	if (!kernel_types)
		return error_hint(
			error_new(ERROR_UNSUPPORTED, "cannot read /sys/kernel/btf/vmlinux"),
			"this kernel may need a newer libbpf");
	TRY(slim_btf_write(kernel_types, bpf_object__btf(aggregator->skeleton->obj),
			   aggregator->types_fd));
	size_maps(aggregator);
	result = lprobe__load(skeleton);
	if (result)
		return explain_load_failure(-result);
	memory->globals = &skeleton->bss->globals;
	if (!program_run(skeleton->progs.lp_find_self, 0, 0))
		return error_errno(errno, "cannot run a BPF program");
	TRY(aggregator_map_array(aggregator, skeleton->maps.rows, (void **)&memory->rows));
	TRY(aggregator_map_array(aggregator, skeleton->maps.stacks, (void **)&memory->stacks));
	TRY(aggregator_map_array(aggregator, skeleton->maps.caches, (void **)&memory->caches));
	TRY(aggregator_map_array(aggregator, skeleton->maps.objects, (void **)&memory->objects));
	TRY(aggregator_map_array(aggregator, skeleton->maps.scope_paths,
				 (void **)&memory->scope_paths));
	TRY(aggregator_map_array(aggregator, skeleton->maps.shares, (void **)&memory->shares));
	TRY(aggregator_map_array(aggregator, skeleton->maps.slots, (void **)&memory->slots));
	TRY(aggregator_map_array(aggregator, skeleton->maps.queues, (void **)&memory->queues));
	TRY(aggregator_map_array(aggregator, skeleton->maps.context_slots,
				 (void **)&memory->context_slots));
	TRY(aggregator_map_array(aggregator, skeleton->maps.cpus, (void **)&memory->cpus));
	return aggregator_map_array(aggregator, skeleton->maps.scope_states,
				    (void **)&memory->scope_states);
}

const struct aggregator_memory *aggregator_memory(const struct aggregator *aggregator)
{
	return &aggregator->memory;
}

struct error *program_attach(const struct bpf_program *program, struct bpf_link **link)
{
	*link = bpf_program__attach(program);
	if (!*link)
		return error_errno(errno, "cannot attach to %s",
				   bpf_program__section_name(program));
	return NULL;
}

bool program_run(const struct bpf_program *program, uint64_t first, uint64_t second)
{
	uint64_t arguments[] = { first, second };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	return !bpf_prog_test_run_opts(bpf_program__fd(program), &run) && !run.retval;
}

bool aggregator_read_kernel(struct aggregator *aggregator, uint64_t address, void *into,
			    size_t size)
{
	bool done;

	pthread_mutex_lock(&aggregator->bytes_lock);
	done = program_run(aggregator->skeleton->progs.lp_read_kernel, address, size);
	if (done)
		memcpy(into, aggregator->skeleton->bss->kernel_bytes, size);
	pthread_mutex_unlock(&aggregator->bytes_lock);
	return done;
}

struct error *aggregator_copy_program(struct aggregator *aggregator,
				      const struct program_copy *copy, int *fd)
{
	const struct bpf_program *program = copy->program;
	const char *name = bpf_program__name(program);
	size_t count = bpf_program__insn_cnt(program);
	_free_ struct bpf_insn *code = xmemdup(bpf_program__insns(program), count * sizeof(*code));
	LIBBPF_OPTS(bpf_prog_load_opts, options, .attach_btf_id = copy->fexit_id,
		    .attach_btf_obj_fd = copy->fexit_btf_fd,
		    .expected_attach_type = copy->fexit_id ? BPF_TRACE_FEXIT : 0);
	const struct function_table *functions = map_get_string(&aggregator->function_tables, name);

	if (functions) {
		options.prog_btf_fd = bpf_object__btf_fd(aggregator->skeleton->obj);
		options.func_info = functions->records;
		options.func_info_cnt = functions->count;
		options.func_info_rec_size = functions->record_size;
	}
	for (size_t i = 0; i < count; i++) {
		if (code[i].code != (BPF_ALU64 | BPF_MOV | BPF_K))
			continue;
		if (code[i].imm == PATCH_SCOPE)
			code[i].imm = (int32_t)copy->scope;
		else if (code[i].imm == PATCH_ACTION)
			code[i].imm = (int32_t)copy->action;
		else if (code[i].imm == PATCH_RESULT)
			code[i].imm = !copy->fexit_id;
	}
	*fd = bpf_prog_load(copy->fexit_id     ? BPF_PROG_TYPE_TRACING
			    : copy->tracepoint ? BPF_PROG_TYPE_TRACEPOINT
					       : BPF_PROG_TYPE_KPROBE,
			    name, "Dual MIT/GPL", code, count, &options);
	if (*fd < 0)
		return error_errno(-*fd, "cannot load a copy of %s", name);
	pthread_mutex_lock(&aggregator->copies_lock);
	array_push(&aggregator->copies, *fd);
	pthread_mutex_unlock(&aggregator->copies_lock);
	return NULL;
}

void aggregator_program_fds(struct aggregator *aggregator, struct descriptor_list *fds)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, aggregator->skeleton->obj)
		if (bpf_program__fd(program) >= 0)
			array_push(fds, bpf_program__fd(program));
	pthread_mutex_lock(&aggregator->copies_lock);
	array_for_each(fd, &aggregator->copies)
		array_push(fds, *fd);
	pthread_mutex_unlock(&aggregator->copies_lock);
}

void aggregator_close(struct aggregator *aggregator)
{
	if (!aggregator)
		return;
	array_for_each(mapping, &aggregator->mappings)
		munmap(mapping->start, mapping->size);
	array_for_each(fd, &aggregator->copies)
		close(*fd);
	array_free(&aggregator->mappings);
	array_free(&aggregator->copies);
	close_descriptor(&aggregator->types_fd);
	lprobe__destroy(aggregator->skeleton);
	if (aggregator->handler > 0)
		libbpf_unregister_prog_handler(aggregator->handler);
	map_free_values(&aggregator->function_tables);
	free(aggregator);
}
