/* --user: the locks of programs. bpf/programs/futex.bpf.c counts, and analysis/ explains. */
#include "measure/source_user.h"

#include "analysis/hotspot.h"
#include "measure/futex_hooks.h"
#include "measure/user_sites.h"

struct user_source {
	struct user_sites sites;
	struct futex_hooks hooks;
	struct user_namer namer;
	struct map analysed; /* the keys of rows */
};

extern const struct source_ops user_source;

static struct user_source *source_of(struct session *session)
{
	return array_find(source, &session->sources, source->ops == &user_source)->state;
}

const struct user_stack *session_user_stack(struct session *session, uint32_t id)
{
	return user_sites_stack(&source_of(session)->sites, id);
}

struct user_namer *session_user_namer(struct session *session)
{
	return &source_of(session)->namer;
}

static struct error *prepare(struct session *session, void **state)
{
	struct user_source *source;

	if (!session->options->user && !session->options->waits.count)
		return NULL;
	*state = source = xcalloc(1, sizeof(*source));
	source->sites.session = session;
	source->namer = (struct user_namer){ session->symbolizer, .by_code = lock_namer_new(NULL) };
	user_sites_prepare(&source->sites);
	if (session->options->user)
		futex_hooks_prepare(session);
	return NULL;
}

static struct error *attach(struct session *session, void *state)
{
	struct user_source *source = state;

	TRY(user_sites_start(&source->sites));
	return session->options->user ? futex_hooks_attach(session, &source->hooks) : NULL;
}

static void tick(struct session *session _unused_, void *state)
{
	user_sites_tick(&((struct user_source *)state)->sites);
}

static void detach(struct session *session _unused_, void *state)
{
	futex_hooks_detach(&((struct user_source *)state)->hooks);
}

static const struct user_stack *stack_of(struct user_source *source, const struct row *row)
{
	return row->ready && row_counts_futexes(row)
		       ? user_sites_stack(&source->sites, row->key.stack)
		       : NULL;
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
		const struct user_stack *stack = stack_of(source, row);

		if (stack && stack->purpose == PURPOSE_LOCK &&
		    map_add(&source->analysed, &row->key, sizeof(row->key)) &&
		    row->key.class == CLASS_ADDRESS)
			user_namer_analyse(&source->namer, stack, lock_of(row, stack));
	}
}

/* A row of unknown purpose gets no name, but goes on being counted: see record_unknown(). */
static void describe_row(struct session *session, void *state, const struct row *row,
			 struct row_info *info)
{
	struct user_source *source = state;
	const struct user_stack *stack = stack_of(source, row);

	if (!stack || stack->purpose == PURPOSE_UNKNOWN)
		return;
	info->final = true;
	info->idle = stack->purpose == PURPOSE_IDLE;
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
	const struct user_stack *stack =
		user_sites_stack(&((struct user_source *)state)->sites, id);

	if (stack)
		user_stack_describe(stack, session->symbolizer, frames);
}

static void add_time(struct map *times, uint32_t stack, uint64_t ns)
{
	*(uint64_t *)map_get_or_new(times, &stack, sizeof(stack), sizeof(ns)) += ns;
}

/* The sleeps that are known neither to be for a lock nor to be idle, also those that go on. */
static void record_unknown(struct session *session, struct user_source *source,
			   const struct snapshot *snapshot, struct recording *recording)
{
	const struct row *rows = aggregator_memory(session->aggregator)->rows;
	_cleanup_(map_free_values) struct map times = {};

	array_for_each(row, &snapshot->rows)
		if (row_counts_futexes(&row->row) && !analysis_row(&session->analysis, row->id))
			add_time(&times, row->row.key.stack, row->row.waits.total_ns);
	/* A later recording will have all of such a sleep. */
	array_for_each(open, &snapshot->waits)
		if ((session->stop_ns || !session->options->renews) &&
		    row_counts_futexes(&rows[open->wait.row]))
			add_time(&times, rows[open->wait.row].key.stack,
				 subtract_capped(snapshot->time_ns, open->wait.start_ns));
	map_for_each(entry, &times) {
		const struct user_stack *stack =
			user_sites_stack(&source->sites, *(const uint32_t *)entry->key);
		struct rec_other other = { REC_OTHER_FUTEX, .wait_ns = *(uint64_t *)entry->value };
		_array_ struct frame_list frames = {};

		if (!stack || stack->purpose != PURPOSE_UNKNOWN || !other.wait_ns)
			continue;
		user_stack_describe(stack, session->symbolizer, &frames);
		other.comm = stack->comm;
		other.stack = recording_stack(recording, frames.items, frames.count);
		recording_add_other(recording, other);
	}
}

/* Its process had ended by the time that the stack was read, or is of a version that is unlike. */
static bool has_nameless_java(const struct recording *recording)
{
	return array_any(stack, &recording->stacks,
			 (*stack)->count && str_equal((*stack)->frames[0].object, HOTSPOT_FILE) &&
				 str_starts((*stack)->frames[0].function, "0x"));
}

static void record(struct session *session, void *state, const struct snapshot *snapshot,
		   struct recording *recording)
{
	const struct strings *types = &session->options->filters.types;
	struct user_source *source = state;

	if (!session->options->user)
		return;
	for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++)
		if (wait_type_has(type, TRAIT_IN_PROCESS) && type != WAIT_GO_MUTEX)
			recording_add_type(recording, wait_type_name(type));
	if (!session->analysis.selects_by_name &&
	    (!types->count || strings_contain(types, wait_type_name(WAIT_FUTEX))))
		record_unknown(session, source, snapshot, recording);
	futex_hooks_record(session, &source->hooks, recording);
	note_unseen_in(recording, "the locks of programs that run on this version of",
		       &source->sites.managed.unreadable);
	if (has_nameless_java(recording))
		recording_add_note(
			recording, REC_NOTE_PLAIN,
			"Some Java frames have no name. `jcmd PID Compiler.perfmap` writes a perf map that gives them one.");
}

static void forget(struct session *session, void *state, const struct sweep *sweep)
{
	struct user_source *source = state;

	map_free(&source->analysed);
	source->analysed = (struct map){};
	user_namer_free(&source->namer);
	source->namer = (struct user_namer){ session->symbolizer, .by_code = lock_namer_new(NULL) };
	user_sites_forget(&source->sites, sweep);
}

static void free_source(void *state)
{
	struct user_source *source = state;

	map_free(&source->analysed);
	futex_hooks_free(&source->hooks);
	user_namer_free(&source->namer);
	user_sites_free(&source->sites);
	free(source);
}

const struct source_ops user_source = {
	.prepare = prepare,
	.attach = attach,
	.tick = tick,
	.detach = detach,
	.describe_row = describe_row,
	.describe_stack = describe_stack,
	.record = record,
	.forget = forget,
	.free = free_source,
};
