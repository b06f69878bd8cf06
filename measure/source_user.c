/* --user: the locks of programs. bpf/programs/futex.bpf.c counts, and analysis/ explains. */
#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/uio.h>

#include "analysis/user_lock_names.h"
#include "bpf/attach.h"
#include "measure/source.h"
#include "measure/unread_futexes.h"
#include "symbols/user/process.h"
#include "util/file.h"

#define RULES_PER_SCALE 16384
/* Where glibc keeps the owner of a mutex, and the writer of an rwlock. */
#define MUTEX_OWNER 8
#define RWLOCK_WRITER 24

struct user_source {
	struct spaces *spaces;
	struct user_namer namer;
	struct user_site *sites;
	struct map stacks;   /* an id, to its struct user_stack */
	struct map ruled;    /* the stacks whose rules are in the kernel */
	struct map analysed; /* the ids of rows */
	struct unread_futexes unread;
};

static struct error *prepare(struct session *session, void **state)
{
	const struct lprobe *skeleton = session->skeleton;
	struct user_source *source;

	if (!session->options->user)
		return NULL;
	*state = source = xcalloc(1, sizeof(*source));
	source->namer = (struct user_namer){ session->symbolizer, .by_code = lock_namer_new(NULL) };
	use_program(skeleton->progs.lp_futex_enter);
	use_program(skeleton->progs.lp_futex_exit);
	unread_futexes_prepare(session);
	use_map(skeleton->maps.user_walks, 0);
	use_map(skeleton->maps.user_sites, aggregator_stack_ids(session->aggregator));
	use_map(skeleton->maps.unwind_rules, RULES_PER_SCALE * session->map_scale);
	return NULL;
}

static struct error *attach(struct session *session, void *state)
{
	const struct session_numbers *pids = &session->options->filters.pids;
	struct user_source *source = state;
	struct error *err;

	TRY(aggregator_map_array(session->aggregator, session->skeleton->maps.user_sites,
				 (void **)&source->sites));
	TRY(spaces_open(pids->items, pids->count, &session->options->paths, &source->spaces));
	err = session_attach(session, session->skeleton->progs.lp_futex_exit)
		      ?: session_attach(session, session->skeleton->progs.lp_futex_enter);
	if (err)
		return error_hint(
			err,
			"--user needs tracefs, and a kernel with CONFIG_KPROBE_EVENTS and CONFIG_FTRACE_SYSCALLS");
	unread_futexes_attach(session, &source->unread);
	return NULL;
}

/* Without a rule the programs still count, by the slower way. */
static void update_rules(struct session *session, const struct user_stack *stack, bool add)
{
	int rules = bpf_map__fd(session->skeleton->maps.unwind_rules);

	array_for_each(frame, &stack->frames) {
		struct unwind_key key = { stack->process, frame->address };

		if (frame->rule_is_new && add)
			bpf_map_update_elem(rules, &key, &frame->rule, BPF_NOEXIST);
		else if (frame->rule_is_new)
			bpf_map_delete_elem(rules, &key);
	}
}

static void learn_stack(struct session *session, struct user_source *source, uint32_t id)
{
	const struct stack *words = &aggregator_memory(session->aggregator)->stacks[id];
	struct user_stack *stack = xcalloc(1, sizeof(*stack));
	struct user_site *site = &source->sites[id];
	struct user_shape shape;

	*map_slot(&source->stacks, &id, sizeof(id)) = stack;
	stack->time_ns = site->first_ns;
	stack->space = spaces_find(source->spaces, (pid_t)site->pid, site->first_ns);
	user_stack_unwind(stack, words);
	site->idle = stack->purpose != PURPOSE_LOCK;
	memcpy(&shape, &words->frames[USER_WORD_SHAPE], sizeof(shape));
	if (stack->purpose == PURPOSE_UNKNOWN && shape.use != FUTEX_USE_WAKE)
		unread_futexes_add(&source->unread, stack, site->comm);
	if (session->stop_ns || space_has_ended(stack->space))
		return;
	update_rules(session, stack, true);
	*map_slot(&source->ruled, &id, sizeof(id)) = stack;
}

static void tick(struct session *session, void *state)
{
	const struct stack *stacks = aggregator_memory(session->aggregator)->stacks;
	struct user_source *source = state;
	uint64_t known_ns = spaces_update(source->spaces);

	for (uint32_t id = 0; (id = table_next_id(session->aggregator, TABLE_STACKS, id));)
		if (source->sites[id].first_ns && source->sites[id].first_ns <= known_ns &&
		    stacks[id].count && !map_find(&source->stacks, &id, sizeof(id)))
			learn_stack(session, source, id);
	map_for_each(entry, &source->ruled) {
		const struct user_stack *stack = entry->value;

		if (stack && space_has_ended(stack->space)) {
			update_rules(session, stack, false);
			entry->value = NULL;
		}
	}
}

static const struct user_stack *stack_of(struct session *session, struct user_source *source,
					 uint32_t id)
{
	if (!map_find(&source->stacks, &id, sizeof(id)))
		tick(session, source);
	return map_get(&source->stacks, &id, sizeof(id));
}

static struct address lock_of(const struct row *row, const struct user_stack *stack)
{
	return (struct address){ row->key.class == CLASS_ADDRESS
					 ? row->key.where - stack->futex_offset
					 : 0 };
}

static void analyse_rows(struct session *session, struct user_source *source)
{
	const struct row *rows = aggregator_memory(session->aggregator)->rows;

	for (uint32_t id = 0; (id = table_next_id(session->aggregator, TABLE_ROWS, id));) {
		const struct row *row = &rows[id];
		const struct user_stack *stack = row->ready && row->key.space
							 ? stack_of(session, source, row->key.stack)
							 : NULL;

		if (stack && map_add(&source->analysed, &row->key, sizeof(row->key)) &&
		    stack->purpose == PURPOSE_LOCK && row->key.class == CLASS_ADDRESS)
			user_namer_analyse(&source->namer, stack, lock_of(row, stack));
	}
}

static void describe_row(struct session *session, void *state, const struct row *row,
			 struct row_info *info)
{
	struct user_source *source = state;
	const struct user_stack *stack = stack_of(session, source, row->key.stack);

	if (!stack)
		return;
	info->final = true;
	info->idle = stack->purpose != PURPOSE_LOCK;
	if (info->idle)
		return;
	if (!map_find(&source->analysed, &row->key, sizeof(row->key)))
		analyse_rows(session, source);
	info->lock = user_namer_name(&source->namer, stack, lock_of(row, stack));
	info->mode = stack->mode;
	info->lock_offset = stack->futex_offset;
	user_stack_describe(stack, session->symbolizer, &info->frames);
}

static void describe_stack(struct session *session, void *state, uint32_t space _unused_,
			   uint32_t id, struct frame_list *frames)
{
	const struct user_stack *stack = stack_of(session, state, id);

	if (stack)
		user_stack_describe(stack, session->symbolizer, frames);
}

/* The thread that has this id in its own process id namespace. */
static struct task_id find_thread(uint32_t pid, uint32_t own_tid)
{
	_array_ struct pid_list threads = {};
	struct task_id found = {};

	process_threads((pid_t)pid, &threads);
	array_for_each(tid, &threads) {
		_free_ char *comm = NULL;

		if (thread_inner_id(*tid) != (pid_t)own_tid)
			continue;
		comm = file_read_line("/proc/%d/comm", *tid);
		found = (struct task_id){ pid, .tid = *tid };
		snprintf(found.comm, sizeof(found.comm), "%s", comm ?: "");
		break;
	}
	return found;
}

static struct task_id find_owner(struct session *session, void *state, const struct wait *wait)
{
	const struct row_key *key = &aggregator_memory(session->aggregator)->rows[wait->row].key;
	const struct user_stack *stack = key->space ? stack_of(session, state, key->stack) : NULL;
	uint32_t owner = 0;
	struct iovec to = { &owner, sizeof(owner) }, from = { .iov_len = sizeof(owner) };

	if (!stack || stack->purpose != PURPOSE_LOCK || stack->type == WAIT_FUTEX)
		return (struct task_id){};
	from.iov_base = (void *)(uintptr_t)(wait->lock - stack->futex_offset +
					    (stack->futex_offset ? RWLOCK_WRITER : MUTEX_OWNER));
	if (process_vm_readv(process_live_thread((pid_t)key->space), &to, 1, &from, 1, 0) !=
		    sizeof(owner) ||
	    !owner)
		return (struct task_id){};
	return find_thread(key->space, owner);
}

static uint64_t runs_missed(const struct bpf_program *program)
{
	struct bpf_prog_info info;

	return program_info(bpf_program__fd(program), &info) ? info.recursion_misses : 0;
}

static void record(struct session *session, void *state, const struct snapshot *snapshot _unused_,
		   struct recording *recording)
{
	struct user_source *source = state;

	for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++)
		if (wait_type_has(type, TRAIT_IN_PROCESS))
			recording_add_type(recording, wait_type_name(type));
	unread_futexes_record(session, &source->unread, recording);
	recording_add_loss(
		recording,
		(struct rec_loss){ "futex-calls", "futex calls came while other BPF code ran", NULL,
				   runs_missed(session->skeleton->progs.lp_futex_enter) });
}

/* A stack that needs a rule which goes with another stack is walked the slower way, and brings it
 * back. */
static void forget(struct session *session, void *state, const struct sweep *sweep)
{
	struct user_source *source = state;
	_cleanup_(map_free) struct map stacks = source->stacks, ruled = source->ruled;

	source->stacks = source->ruled = (struct map){};
	spaces_release(source->spaces);
	map_for_each(entry, &stacks) {
		struct user_stack *stack = entry->value;
		bool has_rules = map_get(&ruled, entry->key, entry->key_size);
		uint32_t id;

		memcpy(&id, entry->key, sizeof(id));
		if (sweep_has(session->aggregator, sweep, TABLE_STACKS, id)) {
			if (has_rules)
				update_rules(session, stack, false);
			array_free(&stack->frames);
			free(stack);
			continue;
		}
		space_keep(stack->space);
		*map_slot(&source->stacks, &id, sizeof(id)) = stack;
		if (has_rules)
			*map_slot(&source->ruled, &id, sizeof(id)) = stack;
	}
	for (uint32_t id = 0; (id = table_next_id(session->aggregator, TABLE_STACKS, id));)
		if (sweep_has(session->aggregator, sweep, TABLE_STACKS, id))
			source->sites[id] = (struct user_site){};
	map_free(&source->analysed);
	source->analysed = (struct map){};
	user_namer_free(&source->namer);
	source->namer = (struct user_namer){ session->symbolizer, .by_code = lock_namer_new(NULL) };
	spaces_forget(source->spaces);
}

static void free_source(void *state)
{
	struct user_source *source = state;

	map_for_each(entry, &source->stacks)
		array_free(&((struct user_stack *)entry->value)->frames);
	map_free_values(&source->stacks);
	map_free(&source->ruled);
	map_free(&source->analysed);
	unread_futexes_free(&source->unread);
	user_namer_free(&source->namer);
	spaces_free(source->spaces);
	free(source);
}

const struct source_ops user_source = {
	.prepare = prepare,
	.attach = attach,
	.tick = tick,
	.describe_row = describe_row,
	.describe_stack = describe_stack,
	.find_owner = find_owner,
	.record = record,
	.forget = forget,
	.free = free_source,
};
