/*
 * `trace` and `count`, where the kernel must choose, pair or add up the hits. A program cannot see
 * what tracefs fetches, so this one fetches for itself, by tables that user space fills in.
 *
 * A call is known by where its return address lies, as in user_calls.bpf.c.
 */
#include "bpf/programs/hit_fields.h"
#include "bpf/programs/patched.h"
#include "bpf/user_calls.h"

#define SLOTS_TRIED 16
#define NO_SLOT (-1)
#define NOTES_TRIED 8
#define NT_GNU_BUILD_ID 3

SHARED_ARRAY(hit_layouts, struct hit_layout);
SHARED_ARRAY(hit_counts, struct hit_counts);
SHARED_ARRAY(awaited_modules, struct awaited_module);

/* The loader sets the size of their values: each is a part of a struct hit_record. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(struct call_key));
	__uint(value_size, sizeof(__u64));
} hit_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u64));
	__uint(value_size, sizeof(__u64));
} hit_tallies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} hit_output SEC(".maps");

static __always_inline struct hit_counts *counts_of(__u32 layout)
{
	return array_item(&hit_counts, layout * settings.cpu_count + bpf_get_smp_processor_id());
}

#define count_one(layout, member)                               \
	do {                                                    \
		struct hit_counts *counts_ = counts_of(layout); \
		if (counts_)                                    \
			atomic_add(&counts_->member, 1);        \
	} while (0)

__noinline int hit_slot_claim(void)
{
	__u32 first = bpf_get_smp_processor_id() * hit_options.slots_per_cpu;

	for (__u32 i = 0; i < SLOTS_TRIED && i < hit_options.slots_per_cpu; i++) {
		struct hit_slot *slot = array_item(&hit_slots, first + i);

		if (!slot)
			break;
		atomic_add(&slot->claims, 1);
		if (load(slot->claims) == 1)
			return (int)(first + i);
		atomic_add(&slot->claims, -1);
	}
	return NO_SLOT;
}

/* Claims a slot, and starts an empty record in it. */
__noinline int hit_start(__u32 id)
{
	const struct hit_layout *layout = array_item(&hit_layouts, id);
	int index = hit_slot_claim();
	struct hit_slot *slot = array_item(&hit_slots, index);
	__u64 size;

	if (!slot || !layout) {
		count_one(id, lost);
		return NO_SLOT;
	}
	size = hit_options.key_size ?: layout->fixed_size;
	barrier_var(size);
	/* A read that fails leaves zeros. */
	bpf_probe_read_kernel(&slot->record.header, size & (HIT_SIZE - 1), NULL);
	slot->record.start_ns = slot->record.passed = slot->record.jumped_out = 0;
	slot->record.header.layout = id;
	slot->record.header.size = layout->fixed_size;
	return index;
}

/* The number is the record's first field. */
static __always_inline bool is_syscall(__u64 context, __u64 number)
{
	return read_word(context + sizeof(__u64)) == number &&
	       !(read_u32(bpf_get_current_task() + TASK_COMPAT_OFFSET) & TASK_COMPAT_BIT);
}

/* Whether the run is on, and the code that hit the probe passes the filters and is not lprobe. */
__noinline int hit_is_wanted(__u32 id, __u64 context)
{
	const struct hit_layout *layout = array_item(&hit_layouts, id);
	const struct awaited_module *module;
	bool is_own = bpf_get_current_pid_tgid() >> 32 == globals.self.global_pid;
	__u32 level = IN_TASK;

	if (!layout || (layout->syscall && !is_syscall(context, layout->syscall - 1)))
		return false;
	module = layout->module ? array_item(&awaited_modules, layout->module - 1) : NULL;
	if (module && module->is_other)
		return false;
	if (!layout->in_program && (is_own || filters_tasks()))
		level = probed_level(layout->in_tracepoint
					     ? 0
					     : probed_address_at(register_at(context, PT_REGS_IP)));
	if (!level_counts(level))
		return false;
	if (!is_own || in_interrupt(level))
		return true;
	count_one(id, own);
	return false;
}

struct call_place {
	struct call_key key;
	__u64 stack_pointer, address;
};

/* @popped is the size of the return address, once that has left the stack. */
static __always_inline void find_call(__u32 id, const struct hit_layout *layout, __u64 context,
				      __u64 popped, struct call_place *place)
{
	place->stack_pointer = register_at(context, PT_REGS_SP) - popped;
	place->address = register_at(context, PT_REGS_IP);
	place->key = (struct call_key){ layout->in_program ? process_identity()
							   : bpf_get_current_pid_tgid(),
					place->stack_pointer, id };
	if (layout->in_go) {
		__u64 goroutine = register_at(context, GOROUTINE);

		place->key.process = hash_add(place->key.process, goroutine);
		place->key.place = go_stack_position(place->stack_pointer, goroutine);
	}
}

/* Keeps the record in the slot until its call ends. */
__noinline int hit_keep_call(__u32 id, __u32 index, __u64 context)
{
	const struct hit_layout *layout = array_item(&hit_layouts, id);
	struct hit_slot *slot = array_item(&hit_slots, index);
	struct call_place place;

	if (!hit_options.call_size || !layout || !slot)
		return 0;
	find_call(id, layout, context, 0, &place);
	slot->record.return_address =
		layout->in_program
			? user_return_address(place.stack_pointer, link_register_at(context))
			: 0;
	slot->record.start_ns = bpf_ktime_get_ns();
	if (bpf_map_update_elem(&hit_calls, &place.key, &slot->record, BPF_ANY))
		count_one(id, lost);
	else
		count_one(id, begun);
	atomic_add(&slot->claims, -1);
	return 0;
}

/* Outside the function, a hit ends a call only if that has left it by a jump. */
static __always_inline bool ends_call(const struct hit_record *call, __u32 event,
				      const struct call_place *place)
{
	if (event == TAP_IS_BACK)
		return call->jumped_out && place->address == call->return_address;
	if (event == TAP_RETURNS_IN_CALLEE)
		return call->jumped_out &&
		       return_address_stands(place->stack_pointer, call->return_address);
	return event != TAP_JUMPS_OUT;
}

/* @event is one enum tap_event. Gives a slot with the record of the call, if that is reported. */
__noinline int hit_follow_call(__u32 id, __u32 event, __u64 context)
{
	const struct hit_layout *layout = array_item(&hit_layouts, id);
	__u64 now = bpf_ktime_get_ns();
	struct call_place place;
	struct hit_record *call;
	struct hit_slot *slot;
	int index;

	if (!hit_options.call_size || !layout || !globals.counting)
		return NO_SLOT;
	find_call(id, layout, context,
		  event & (TAP_IS_BACK | TAP_HAS_RETURNED) ? RETURN_ADDRESS_SIZE : 0, &place);
	call = bpf_map_lookup_elem(&hit_calls, &place.key);
	if (!call)
		return NO_SLOT;
	call->jumped_out |= event == TAP_JUMPS_OUT;
	if (!ends_call(call, event, &place))
		return NO_SLOT;
	count_one(id, ended);
	index = now - call->start_ns >= hit_options.slower_ns ? hit_start(id) : NO_SLOT;
	slot = array_item(&hit_slots, index);
	if (slot) {
		bpf_probe_read_kernel(&slot->record, hit_options.call_size, call);
		slot->record.header.duration_ns = now - call->start_ns;
	}
	bpf_map_delete_elem(&hit_calls, &place.key);
	return index;
}

/* Adds one to the hits whose records are the same as the slot's. */
__noinline int hit_tally(__u32 id, __u32 index)
{
	struct hit_slot *slot = array_item(&hit_slots, index);
	struct hit_tally *tally;
	const __u64 *words;
	__u64 key;

	if (!hit_options.key_size || !slot)
		return 0;
	/* Without a key, CPUs need not share a counter. */
	key = hash_add(HASH_SEED + id, hit_options.has_fields ? 0 : bpf_get_smp_processor_id());
	words = (const __u64 *)&slot->record.header;
	for (__u64 i = offsetof(struct hit_header, faults) / sizeof(key);
	     i < HIT_SIZE / sizeof(key) && i * sizeof(key) < hit_options.key_size; i++)
		key = hash_add(key, words[i]);
	tally = bpf_map_lookup_elem(&hit_tallies, &key);
	if (!tally) {
		slot->record.tally = (struct hit_tally){ 0, bpf_ktime_get_ns(), current_pid() };
		bpf_map_update_elem(&hit_tallies, &key, &slot->record.tally, BPF_NOEXIST);
		tally = bpf_map_lookup_elem(&hit_tallies, &key);
	}
	if (tally)
		atomic_add(&tally->hits, 1);
	else
		count_one(id, unkeyed);
	return 0;
}

static __always_inline bool passes_filter(__u32 passed)
{
	const volatile __u8 *verdicts = element(hit_options.verdicts, passed / 8);

	return !hit_options.has_tests || (verdicts && *verdicts >> passed % 8 & 1);
}

/*
 * Where a function has not saved its link register yet, or has already taken it back, that has the
 * caller which the frames lack. Otherwise it points into the function, or is among the frames.
 */
static __always_inline void hit_take_stack(void *ctx, const struct hit_layout *layout,
					   struct hit_slot *slot)
{
	__u64 *frames = record_at(slot, layout->stack_offset), context = context_address(ctx), link;

	bpf_get_stack(ctx, frames, text_size(layout->stack_size), 0);
	if (!HAS_LINK_REGISTER || !layout->function_size)
		return;
	link = kernel_code(link_register_at(context));
	if (layout->function_offset &&
	    (link == frames[1] || !in_range(&globals.memory.statics, link) ||
	     link - (frames[0] - layout->function_offset) <= layout->function_size))
		return;
	bpf_get_stack(ctx, frames + 1, text_size(layout->stack_size - sizeof(*frames)), 0);
	frames[1] = link;
}

/* Completes the record in a slot, reports it, and lets the slot go. */
static __always_inline void hit_finish(void *ctx, __u32 id, int index)
{
	const struct hit_layout *layout = array_item(&hit_layouts, id);
	struct hit_slot *slot = array_item(&hit_slots, index);
	struct hit_header *header;

	if (!slot || !layout)
		return;
	header = &slot->record.header;
	hit_fill(index, layout->at_hit.first, layout->at_hit.count, context_address(ctx));
	if (hit_options.has_stacks && layout->stack_size)
		hit_take_stack(ctx, layout, slot);
	if (passes_filter(slot->record.passed)) {
		header->global_tid = bpf_get_current_pid_tgid();
		if (hit_options.key_size)
			hit_tally(id, index);
		else if (bpf_perf_event_output(ctx, &hit_output, BPF_F_CURRENT_CPU, header,
					       header->size & (HIT_SIZE - 1)))
			count_one(id, lost);
	}
	atomic_add(&slot->claims, -1);
}

/* All that follows TAP_IS_BACK. Gives a slot with the record to report. */
__noinline int hit_take(__u32 id, __u32 events, __u64 context)
{
	const struct hit_layout *layout = array_item(&hit_layouts, id);
	__u32 leaves = events & ~(TAP_IS_BACK | TAP_BEGINS | TAP_IS_HIT);
	int index = NO_SLOT;

	if (!layout)
		return NO_SLOT;
	if (!layout->in_program)
		count_one(id, runs);
	if (hit_options.call_size && events & TAP_BEGINS && hit_is_wanted(id, context)) {
		int begun = hit_start(id);

		hit_fill(begun, layout->at_entry.first, layout->at_entry.count, context);
		hit_keep_call(id, begun, context);
	}
	if (hit_options.call_size && leaves)
		index = hit_follow_call(id, leaves & -leaves, context);
	if (index == NO_SLOT && events & TAP_IS_HIT && hit_is_wanted(id, context))
		index = hit_start(id);
	return index;
}

/*
 * A template: PATCH_SCOPE is the layout, and PATCH_ACTION has bits of enum tap_event. It never
 * looks into its context itself, so a copy can serve a tracepoint. With a result of 0, the event's
 * other readers would lose the hit.
 */
SEC("kprobe")
int lp_hit(void *ctx)
{
	__u32 id = patched(PATCH_SCOPE), events = patched(PATCH_ACTION);

	if (hit_options.call_size && events & TAP_IS_BACK)
		hit_finish(ctx, id, hit_follow_call(id, TAP_IS_BACK, context_address(ctx)));
	hit_finish(ctx, id, hit_take(id, events, context_address(ctx)));
	return 1;
}

struct bin_attribute {
	void *private;
} __attribute__((preserve_access_index));

struct module_notes_attrs {
	struct bin_attribute attrs[1];
} __attribute__((preserve_access_index));

struct module___with_notes {
	struct module_notes_attrs *notes_attrs;
} __attribute__((preserve_access_index));

/* A note is the sizes of its name and its content, its type, "GNU", and the content. */
__noinline int note_is_build_id(__u64 address, __u32 index)
{
	const struct awaited_module *awaited = array_item(&awaited_modules, index);
	__u32 note[4 + BUILD_ID_WORDS];

	if (!awaited || bpf_probe_read_kernel(note, sizeof(note), (const void *)address) ||
	    note[2] != NT_GNU_BUILD_ID)
		return false;
	for (__u32 i = 0; i < BUILD_ID_WORDS && i < awaited->build_id_words; i++)
		if (note[4 + i] != awaited->build_id[i])
			return false;
	return true;
}

__noinline int module_check_build(__u64 module, __u32 index)
{
	struct awaited_module *awaited = array_item(&awaited_modules, index);
	__u64 notes = read_member(module, struct module___with_notes, notes_attrs) +
		      offset_in(struct module_notes_attrs, attrs);
	__u64 name[MODULE_NAME_SIZE / sizeof(__u64)] = {};

	if (!awaited)
		return 0;
	bpf_probe_read_kernel_str(name, sizeof(name),
				  (const void *)(module + offset_in(struct module, name)));
	for (__u64 i = 0; i < sizeof(name) / sizeof(*name); i++)
		if (name[i] != ((const __u64 *)awaited->name)[i])
			return 0;
	awaited->is_other = false;
	for (__u64 i = 0; i < NOTES_TRIED; i++, notes += bpf_core_type_size(struct bin_attribute))
		if (note_is_build_id(read_member(notes, struct bin_attribute, private), index))
			return 0;
	awaited->is_other = awaited->was_other = true;
	return 0;
}

/* The kernel has armed the module's probes by name, in whichever build. Its init runs next. */
SEC("raw_tp/module_load")
int lp_awaited_module(const __u64 *args)
{
	for (__u32 i = 0; i < MODULES_AWAITED && i < hit_options.module_count; i++)
		module_check_build(args[0], i);
	return 0;
}
