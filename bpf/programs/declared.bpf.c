/*
 * Declared waits: the time inside a function, or between two probes.
 *
 * Whoever waits has a context for as long as that lasts: a thread, an interrupt or a goroutine. It
 * is apart from the task's waits for locks, which go on within a declared wait and are still
 * counted. The programs for uprobes can be preempted, so nothing here is kept for a CPU.
 */
#include "bpf/declared.h"
#include "bpf/programs/declared.h"
#include "bpf/programs/fetch.h"
#include "bpf/programs/patched.h"
#include "bpf/programs/user_calls.h"
#include "bpf/programs/user_walk.h"
#include "bpf/programs/waits.h"

#define DECLARED_KERNEL_FRAMES 40
#define INTERRUPT_CONTEXT (1ULL << 32)

SHARED_ARRAY(declared_sites, struct declared_site);
SHARED_ARRAY(declared_states, struct declared_state);
SHARED_ARRAY(declared_keys, struct declared_key);

const volatile bool has_attach_cookies;

/* The place in @context of the open wait that was declared as @wait; SLEEP_DEPTH if none. */
static __always_inline __u64 declared_slot(const struct context *context, __u32 wait)
{
	for (__u64 i = 0; context && i < SLEEP_DEPTH && i < context->wait_count; i++)
		if (context->declared[i].wait == wait)
			return i;
	return SLEEP_DEPTH;
}

/* With a @now of 0, its end was not seen. */
__noinline int declared_close(__u64 key, __u64 slot, __u64 now)
{
	struct context *context = context_find(key);
	struct cpu_state *cpu = this_cpu();
	struct declared_call *call, *last_call;
	struct wait *wait, *last;

	if (!context || !cpu)
		return 0;
	wait = element(context->waits, slot);
	call = element(context->declared, slot);
	last = element(context->waits, context->wait_count - 1ULL);
	last_call = element(context->declared, context->wait_count - 1ULL);
	if (!wait || !call || !last || !last_call)
		return 0;
	if (now)
		wait_account(cpu, wait, now, false, IN_PROCESS);
	else
		wait_abandon(wait->queue, wait->flags);
	*wait = *last;
	*call = *last_call;
	if (!--context->wait_count)
		context_drop(key);
	return 0;
}

static __always_inline bool has_value(const struct declared_site *site, enum declared_value value)
{
	return site->values >> value & 1;
}

/* The number, or the address of the text. A number that cannot be read is NOWHERE. */
__noinline __u64 declared_value(__u32 id, __u64 which, __u64 registers)
{
	const struct declared_site *site = array_item(&declared_sites, id);
	const struct fetch *fetch = site ? element(site->fetches, which) : NULL;
	__u64 value;

	if (!site || !fetch || !has_value(site, which))
		return 0;
	value = fetch_follow(fetch, registers, 0);
	return fetch->is_text || fetch_number(fetch, value, &value) ? value : NOWHERE;
}

static __always_inline void read_key_text(const struct fetch *fetch, __u64 length,
					  struct declared_key *key)
{
	length = length < DECLARED_TEXT_SIZE ? length : DECLARED_TEXT_SIZE - 1;
	key->kind = KEY_TEXT;
	if (length && fetch_text(fetch, key->number, key->text, length + 1) < 0) {
		/* The byte after a text that has no NUL need not be there. */
		key->kind = fetch_bytes(fetch, key->number, key->text, length) ? KEY_TEXT_ADDRESS
									       : KEY_TEXT;
	}
	if (key->kind == KEY_TEXT)
		key->number = 0;
	else
		key->length = length;
}

static __always_inline void read_key(const struct declared_site *site, __u32 id, __u64 registers,
				     struct declared_key *key)
{
	const struct fetch *fetch = &site->fetches[VALUE_KEY];

	key->number = declared_value(id, VALUE_KEY, registers);
	key->mode = declared_value(id, VALUE_MODE, registers);
	if (key->number < site->object_keys)
		key->object = declared_value(id, VALUE_OBJECT, registers);
	if (!has_value(site, VALUE_KEY))
		return;
	if (fetch->is_text)
		read_key_text(fetch,
			      has_value(site, VALUE_LENGTH)
				      ? declared_value(id, VALUE_LENGTH, registers)
				      : DECLARED_TEXT_SIZE,
			      key);
	else if (fetch->in_memory && key->number == NOWHERE)
		key->kind = KEY_UNREADABLE;
	else
		key->kind = fetch->is_signed ? KEY_SIGNED : KEY_UNSIGNED;
}

static __always_inline __u32 declared_space(const struct declared_site *site)
{
	return site->traits & DECLARED_IN_PROGRAM ? current_pid() : DECLARED_KERNEL_SPACE;
}

/* 0 if there is no room. A KEY with very many values must not crowd out the kernel's locks. */
__noinline __u32 declared_row(__u32 id, __u64 registers, __u64 stack_and_scope_path)
{
	const struct declared_site *site = array_item(&declared_sites, id);
	struct declared_key key = {}, *kept;
	const __u64 *words = (const __u64 *)&key;
	struct row_key row_key = { .stack = stack_and_scope_path,
				   .scope_path = stack_and_scope_path >> 32 };
	struct row *found;
	__u32 row;

	if (!site)
		return 0;
	read_key(site, id, registers, &key);
	row_key.space = declared_space(site);
	row_key.origin = declared_origin(site->wait, site->traits & DECLARED_AT_ENTRY);
	row_key.type = site->type;
	row_key.where = key.number;
	for (__u64 i = 1; site->type == WAIT_DECLARED && i < sizeof(key) / sizeof(*words); i++)
		row_key.where = hash_add(row_key.where, words[i]);
	row = row_search(TABLE_ROWS, &row_key, 0,
			 current_bank()->address_rows < settings.tables[TABLE_ROWS].size / 4);
	kept = array_item(&declared_keys, row);
	found = array_item(&rows, row);
	if (kept && found && load(found->first_lock) != row) {
		*kept = key;
		fence();
		found->first_lock = row;
	}
	if (row)
		return row;
	row_key.class = CLASS_ANY;
	row_key.where = 0;
	return row_search(TABLE_ROWS, &row_key, 0, true);
}

__noinline int declared_open(__u64 key, __u32 id, __u32 row_id, __u64 lock, __u64 position)
{
	const struct declared_site *site = array_item(&declared_sites, id);
	const struct row *row = array_item(&rows, row_id);
	bool interrupt = key >> 32 == INTERRUPT_CONTEXT >> 32;
	struct declared_call *call;
	struct context *context;
	struct wait *wait;

	if (!site || !row || row->rejected)
		return false;
	context = context_make(key);
	if (!context)
		return count_loss(LOST_CONTEXT);
	wait = element(context->waits, context->wait_count);
	call = element(context->declared, context->wait_count);
	if (!wait || !call)
		return count_loss(LOST_DEPTH);
	if (!interrupt)
		current_task_id(&context->task);
	*call = (struct declared_call){ .context = key,
					.wait = site->wait,
					.traits = site->traits };
	*wait = (struct wait){ .lock = lock,
			       .stack_pointer = position,
			       .row = row_id,
			       .type = site->type,
			       .flags = interrupt ? WAIT_IN_INTERRUPT : 0 };
	wait->task = interrupt ? 0 : task_share(row_id);
	if (row->key.class == CLASS_ANY && site->type != WAIT_DECLARED)
		wait->instance = share_find(TABLE_INSTANCES, row_id, lock, 0);
	wait->start_ns = bpf_ktime_get_ns();
	if (settings.holders && site->type != WAIT_DECLARED)
		wait->queue = wait_join(lock_in_space(lock, declared_space(site)),
					(__u64)row_id << 32 | site->type, 0, 0, wait->start_ns);
	barrier();
	context->wait_count++;
	return true;
}

static __always_inline __u64 declared_lock(const struct declared_site *site, __u32 id,
					   __u64 registers)
{
	if (site->fetches[VALUE_KEY].is_text || site->traits & DECLARED_KEY_IS_NAME)
		return 0;
	return declared_value(id, VALUE_KEY, registers);
}

static __always_inline bool declared_begin(__u64 key, __u32 id, __u64 registers, __u64 lock,
					   __u64 position, __u64 stack_and_scope_path)
{
	__u32 row = declared_row(id, registers, stack_and_scope_path);

	if (!(__u32)stack_and_scope_path)
		count_loss(LOST_STACK);
	return row ? declared_open(key, id, row, lock, position) : count_loss(LOST_USER_ROW);
}

static __always_inline const struct declared_site *declared_hit(__u32 id)
{
	const struct declared_site *site = array_item(&declared_sites, id);
	struct declared_state *state = site ? array_item(&declared_states, site->wait) : NULL;

	if (state)
		atomic_add(&state->hits, 1);
	return globals.counting ? site : NULL;
}

/* In a program. A position is the stack pointer, or for Go its distance from the stack's end. */

/* Ends the call that has its return address at @position. */
__noinline int declared_call_ends(__u64 key, __u32 wait_id, __u64 position, __u64 now)
{
	struct context *context = context_find(key);
	__u64 slot = declared_slot(context, wait_id);
	const struct wait *wait = context ? element(context->waits, slot) : NULL;
	const struct declared_call *call = context ? element(context->declared, slot) : NULL;

	if (!wait || !call || wait->stack_pointer != position ||
	    (!now && call->traits & DECLARED_SITES_PROBED))
		return 0;
	return declared_close(key, slot, now);
}

/* Whether it is within an open call, whose time includes its own. Otherwise that one is over. */
__noinline int declared_recurses(__u64 key, __u32 wait_id, __u64 position, __u64 stack_pointer)
{
	struct context *context = context_find(key);
	__u64 slot = declared_slot(context, wait_id);
	const struct wait *wait = context ? element(context->waits, slot) : NULL;
	const struct declared_call *call = context ? element(context->declared, slot) : NULL;

	if (!wait || !call)
		return false;
	if (call->traits & DECLARED_IS_CALL && position < wait->stack_pointer &&
	    return_address_stands(stack_pointer + wait->stack_pointer - position,
				  call->return_address))
		return true;
	declared_close(key, slot, 0);
	return false;
}

/* Completes the call that has just been opened. */
__noinline int declared_note_call(__u64 key, __u64 return_address, __u64 entry, __u64 goroutine)
{
	struct context *context = context_find(key);
	struct declared_call *call =
		context ? element(context->declared, context->wait_count - 1ULL) : NULL;

	if (!call)
		return 0;
	call->return_address = return_address;
	call->goroutine = call->traits & DECLARED_IN_GO ? goroutine : 0;
	if (call->traits & DECLARED_SITES_PROBED && !is_direct_call(call->return_address, entry))
		call->traits &= ~DECLARED_SITES_PROBED;
	return 0;
}

/* A frame's address is the one after its instruction. */
static __always_inline __u32 stack_at_probe(const struct pt_regs *registers)
{
	if (current_pid() & PID_OUTSIDE)
		return 0;
	return user_stack_at(PT_REGS_IP(registers) + 1, PT_REGS_SP(registers),
			     PT_REGS_FP(registers), link_register(registers));
}

static __always_inline void program_begins(const struct declared_site *site, __u32 id, __u64 key,
					   __u64 position, const struct pt_regs *registers)
{
	__u64 address = context_address(registers), lock, stack;

	if (declared_recurses(key, site->wait, position, PT_REGS_SP(registers)))
		return;
	lock = declared_lock(site, id, address);
	if (!wait_counts(lock, site->type, IN_TASK))
		return;
	stack = stack_at_probe(registers);
	if (settings.scopes && !(site->traits & DECLARED_IN_GO))
		stack |= (__u64)scope_path_now(IN_TASK, position) << 32;
	if (declared_begin(key, id, address, lock, position, stack) &&
	    site->traits & DECLARED_IS_CALL)
		declared_note_call(
			key, user_return_address(PT_REGS_SP(registers), link_register(registers)),
			PT_REGS_IP(registers), GOROUTINE(registers));
}

static __always_inline void program_releases(__u32 id, const struct pt_regs *registers, __u64 now)
{
	__u64 ids = lock_queues(lock_in_space(
		declared_value(id, VALUE_KEY, context_address(registers)), current_pid()));

	if (ids)
		queues_release(ids, stack_at_probe(registers), false, now);
}

/* The site is the cookie; or where the kernel has none, this is a template. */
SEC("kprobe")
int lp_declared_user(struct pt_regs *registers)
{
	METERED(cpu);
	__u64 now = bpf_ktime_get_ns(), key = declared_context_key(bpf_get_current_task());
	__u32 id = has_attach_cookies ? bpf_get_attach_cookie(registers) : patched(PATCH_SCOPE);
	const struct declared_site *site = declared_hit(id);
	__u64 position = PT_REGS_SP(registers);

	if (!site)
		return 0;
	if (site->traits & DECLARED_IN_GO) {
		/* Too low for a task's, and too high for an interrupt's. */
		key = hash_add(process_identity(), GOROUTINE(registers)) >> 2 | 1ULL << 62;
		position = go_stack_position(position, GOROUTINE(registers));
	}
	if (site->actions & DECLARED_IS_BACK)
		declared_call_ends(key, site->wait, position - RETURN_ADDRESS_SIZE, now);
	if (site->actions & DECLARED_ENDS)
		declared_close(key, declared_slot(context_find(key), site->wait), now);
	if (site->actions & DECLARED_BEGINS)
		program_begins(site, id, key, position, registers);
	if (site->actions & DECLARED_ESCAPES)
		declared_call_ends(key, site->wait, position, 0);
	if (site->actions & DECLARED_RETURNS)
		declared_call_ends(key, site->wait, position,
				   site->actions & DECLARED_BEGINS ? bpf_ktime_get_ns() : now);
	if (settings.holders && site->actions & DECLARED_RELEASES)
		program_releases(id, registers, now);
	return 0;
}

/* In the kernel. A call's exit does not know its stack pointer, so recursion is counted. */

static __always_inline __u64 kernel_context_key(__u32 level)
{
	return level == IN_TASK ? declared_context_key(bpf_get_current_task())
				: INTERRUPT_CONTEXT | context_key(level);
}

__noinline int kernel_recurses(__u64 key, __u32 wait_id, __u64 stack_pointer)
{
	struct context *context = context_find(key);
	__u64 slot = declared_slot(context, wait_id);
	const struct wait *wait = context ? element(context->waits, slot) : NULL;
	struct declared_call *call = context ? element(context->declared, slot) : NULL;

	if (!wait || !call)
		return false;
	if (call->traits & DECLARED_IS_CALL && stack_pointer < wait->stack_pointer) {
		call->recursion++;
		return true;
	}
	declared_close(key, slot, 0);
	return false;
}

__noinline int kernel_ends(__u64 key, __u32 wait_id, __u64 now)
{
	struct context *context = context_find(key);
	__u64 slot = declared_slot(context, wait_id);
	struct declared_call *call = context ? element(context->declared, slot) : NULL;

	if (!call)
		return 0;
	if (!call->recursion)
		return declared_close(key, slot, now);
	call->recursion--;
	return 0;
}

/* Not inlined, so that its frames and a key's text are never on the stack together. */
static __noinline __u32 declared_kernel_stack(void *ctx, __u64 return_address, bool interrupt)
{
	__u64 frames[DECLARED_KERNEL_FRAMES];
	long size = bpf_get_stack(ctx, frames, sizeof(frames), 0);

	/* At a function's entry, the frame pointers do not yet lead to its caller. */
	if (return_address)
		frames[0] = return_address;
	else if (HAS_LINK_REGISTER)
		frames[0] = as_frame(frames[0]);
	return size > 0 ? stack_keep(frames, size / sizeof(*frames), DECLARED_KERNEL_FRAMES,
				     interrupt)
			: 0;
}

/* These two are templates, whose PATCH_SCOPE is a site. */
SEC("kprobe")
int lp_declared_kernel(struct pt_regs *registers)
{
	METERED(cpu);
	__u64 now = bpf_ktime_get_ns(), position = PT_REGS_SP(registers), key, lock, stack;
	__u32 id = patched(PATCH_SCOPE), level = probed_level(probed_address(registers));
	const struct declared_site *site = declared_hit(id);

	if (!site)
		return 0;
	key = kernel_context_key(level);
	if (site->actions & DECLARED_ENDS)
		kernel_ends(key, site->wait, now);
	if (!(site->actions & DECLARED_BEGINS) || kernel_recurses(key, site->wait, position))
		return 0;
	lock = declared_lock(site, id, context_address(registers));
	if (!wait_counts(lock, WAIT_DECLARED, level))
		return 0;
	stack = declared_kernel_stack(registers,
				      site->traits & DECLARED_AT_ENTRY
					      ? link_register(registers) ?: read_word(position)
					      : 0,
				      level != IN_TASK);
	if (settings.scopes)
		stack |= (__u64)scope_path_now(level, position) << 32;
	declared_begin(key, id, context_address(registers), lock, position, stack);
	return 0;
}

SEC("kprobe")
int lp_declared_exit(void *ctx __attribute__((unused)))
{
	METERED(cpu);
	const struct declared_site *site = array_item(&declared_sites, patched(PATCH_SCOPE));

	if (site && globals.counting)
		kernel_ends(kernel_context_key(current_level()), site->wait, bpf_ktime_get_ns());
	return 0;
}

/* A thread that leaves its program will never reach the ends of the waits in it. */
static __always_inline int declared_abandon(bool also_kernel)
{
	__u64 key = declared_context_key(bpf_get_current_task());

	for (__u64 slot = SLEEP_DEPTH; slot--;) {
		const struct context *context = context_find(key);

		if (!context)
			break;
		if (slot < context->wait_count &&
		    (also_kernel || context->declared[slot].traits & DECLARED_IN_PROGRAM))
			declared_close(key, slot, 0);
	}
	return 0;
}

SEC("raw_tp/sched_process_exit")
int lp_declared_task_exit(void *ctx __attribute__((unused)))
{
	return declared_abandon(true);
}

SEC("raw_tp/sched_process_exec")
int lp_declared_exec(void *ctx __attribute__((unused)))
{
	return declared_abandon(false);
}

/* Run by hand: gives up the wait of a context that began at a time. */
SEC("raw_tp")
int lp_declared_drop(const __u64 *args)
{
	const struct context *context = context_find(args[0]);

	for (__u64 i = 0; context && i < SLEEP_DEPTH && i < context->wait_count; i++)
		if (context->waits[i].start_ns == args[1])
			return declared_close(args[0], i, 0);
	return 0;
}
