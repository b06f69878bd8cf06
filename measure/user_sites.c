#include "measure/user_sites.h"

#include <bpf/bpf.h>
#include <string.h>

#include "analysis/user_conduct.h"
#include "analysis/user_purposes.h"
#include "util/clock.h"

#define RULES_PER_SCALE 16384

static bool publish_runtime(void *data, uint32_t key, const struct managed_runtime *runtime)
{
	const struct session *session = data;
	int map = bpf_map__fd(session->skeleton->maps.managed_runtimes);

	return !(runtime ? bpf_map_update_elem(map, &key, runtime, BPF_ANY)
			 : bpf_map_delete_elem(map, &key));
}

void user_sites_prepare(struct user_sites *sites)
{
	struct session *session = sites->session;

	sites->managed = (struct managed_processes){ publish_runtime, .data = session };
	use_map(session->skeleton->maps.user_walks, 0);
	use_map(session->skeleton->maps.user_sites, aggregator_stack_ids(session->aggregator));
	use_map(session->skeleton->maps.unwind_rules, RULES_PER_SCALE * session->map_scale);
}

struct error *user_sites_start(struct user_sites *sites)
{
	struct session *session = sites->session;
	const struct session_filters *filters = &session->options->filters;

	TRY(aggregator_map_array(session->aggregator, session->skeleton->maps.user_sites,
				 (void **)&sites->shared));
	TRY(spaces_open(filters->pids.items, filters->children ? 0 : filters->pids.count,
			&session->options->paths, &sites->spaces));
	if (session->options->user)
		managed_start(&sites->managed);
	user_sites_tick(sites);
	return NULL;
}

/* Without a rule the programs still count, by the slower way. */
static void update_rules(struct user_sites *sites, const struct user_stack *stack, bool add)
{
	int rules = bpf_map__fd(sites->session->skeleton->maps.unwind_rules);

	array_for_each(frame, &stack->frames) {
		struct unwind_key key = { stack->process, frame->address };

		if (frame->rule_is_new && add)
			bpf_map_update_elem(rules, &key, &frame->rule, BPF_NOEXIST);
		else if (frame->rule_is_new)
			bpf_map_delete_elem(rules, &key);
	}
}

static struct user_stack *known_stack(const struct user_sites *sites, uint32_t id)
{
	return map_get(&sites->stacks, &id, sizeof(id));
}

static struct user_shape shape_of(const struct stack *words)
{
	struct user_shape shape;

	memcpy(&shape, &words->frames[USER_WORD_SHAPE], sizeof(shape));
	return shape;
}

static void learn_stack(struct user_sites *sites, uint32_t id, const struct stack *words)
{
	struct user_stack *stack = xcalloc(1, sizeof(*stack));
	struct user_site *site = &sites->shared[id];

	*map_slot(&sites->stacks, &id, sizeof(id)) = stack;
	*stack = (struct user_stack){ spaces_find(sites->spaces, (pid_t)site->pid, site->first_ns),
				      words->frames[USER_WORD_PROCESS], site->first_ns,
				      (pid_t)site->pid, .shape = shape_of(words) };
	memcpy(stack->comm, site->comm, COMM_SIZE - 1);
	if (stack->shape.kind == STACK_NATIVE) {
		user_stack_unwind(stack, words);
		user_stack_classify(stack);
	} else {
		managed_read_stack(&sites->managed, stack, words);
		return;
	}
	site->purpose = stack->purpose;
	if (sites->session->stop_ns || space_has_ended(stack->space))
		return;
	update_rules(sites, stack, true);
	*map_slot(&sites->ruled, &id, sizeof(id)) = stack;
}

/* Opening files takes long, so the stacks that need their process alive go first. */
static void learn_stacks(struct user_sites *sites, uint64_t known_ns)
{
	struct aggregator *aggregator = sites->session->aggregator;
	const struct stack *stacks = aggregator_memory(aggregator)->stacks;
	_array_ ARRAY(uint32_t) ids = {};

	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_STACKS, id));)
		if (sites->shared[id].first_ns && sites->shared[id].first_ns <= known_ns &&
		    stacks[id].count && !known_stack(sites, id))
			array_push(&ids, id);
	for (int native = 0; native <= 1; native++)
		array_for_each(id, &ids)
			if ((shape_of(&stacks[*id]).kind == STACK_NATIVE) == native)
				learn_stack(sites, *id, &stacks[*id]);
	array_for_each(id, &ids) {
		struct user_shape shape = shape_of(&stacks[*id]);

		if (shape.kind == STACK_CPYTHON && shape.use != FUTEX_USE_GIL &&
		    shape.use != FUTEX_USE_WAKE)
			managed_join_stack(
				known_stack(sites, *id),
				known_stack(sites, stacks[*id].frames[MANAGED_WORD_SUBJECT]));
	}
}

bool row_counts_futexes(const struct row *row)
{
	return row->key.space && wait_type_has(row->key.type, TRAIT_IN_PROCESS) &&
	       row->key.type != WAIT_GO_MUTEX;
}

static void judge(struct user_sites *sites)
{
	struct aggregator *aggregator = sites->session->aggregator;
	const struct row *rows = aggregator_memory(aggregator)->rows;
	_array_ struct futex_sightings sightings = {};

	sites->judged_ns = clock_now_ns();
	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_ROWS, id));) {
		const struct row_key *key = &rows[id].key;
		struct user_stack *stack = rows[id].ready && row_counts_futexes(&rows[id])
						   ? known_stack(sites, key->stack)
						   : NULL;

		if (stack && stack->purpose != PURPOSE_IDLE)
			array_push(&sightings,
				   (struct futex_sighting){ stack, key->where,
							    sites->shared[key->stack].conduct });
	}
	conduct_judge(&sightings);
	map_for_each(entry, &sites->stacks)
		sites->shared[*(const uint32_t *)entry->key].purpose =
			((const struct user_stack *)entry->value)->purpose;
}

void user_sites_tick(struct user_sites *sites)
{
	uint64_t known_ns = spaces_update(sites->spaces);

	if (sites->session->options->user)
		managed_update(&sites->managed, sites->spaces);
	learn_stacks(sites, known_ns);
	judge(sites);
	map_for_each(entry, &sites->ruled) {
		const struct user_stack *stack = entry->value;

		if (stack && space_has_ended(stack->space)) {
			update_rules(sites, stack, false);
			entry->value = NULL;
		}
	}
}

/* What was read of a file no longer fits it once it has been overwritten. */
static struct user_stack *without_overwritten_files(struct user_stack *stack)
{
	const struct object *intact = NULL;

	for (size_t i = 0; stack && i < stack->frames.count; i++) {
		struct user_place *place = &stack->frames.items[i].place;

		if (place->object == intact || !place->object || object_is_intact(place->object))
			intact = place->object;
		else
			*place = (struct user_place){};
	}
	return stack;
}

const struct user_stack *user_sites_stack(struct user_sites *sites, uint32_t id)
{
	const struct user_stack *stack = known_stack(sites, id);
	uint64_t stop_ns = sites->session->stop_ns;

	if (id && (!stack || (stack->proof && sites->judged_ns < stop_ns)))
		user_sites_tick(sites);
	return without_overwritten_files(known_stack(sites, id));
}

/* A stack that needs a rule which goes with another is walked the slower way, and brings it back.
 */
void user_sites_forget(struct user_sites *sites, const struct sweep *sweep)
{
	struct aggregator *aggregator = sites->session->aggregator;
	_cleanup_(map_free) struct map stacks = sites->stacks, ruled = sites->ruled;

	sites->stacks = sites->ruled = (struct map){};
	spaces_release(sites->spaces);
	managed_keep_spaces(&sites->managed);
	map_for_each(entry, &stacks) {
		struct user_stack *stack = entry->value;
		bool has_rules = map_get(&ruled, entry->key, entry->key_size);
		uint32_t id;

		memcpy(&id, entry->key, sizeof(id));
		if (sweep_has(aggregator, sweep, TABLE_STACKS, id)) {
			if (has_rules)
				update_rules(sites, stack, false);
			user_stack_free(stack);
			free(stack);
			continue;
		}
		space_keep(stack->space);
		*map_slot(&sites->stacks, &id, sizeof(id)) = stack;
		if (has_rules)
			*map_slot(&sites->ruled, &id, sizeof(id)) = stack;
	}
	for (uint32_t id = 0; (id = table_next_id(aggregator, TABLE_STACKS, id));)
		if (sweep_has(aggregator, sweep, TABLE_STACKS, id))
			sites->shared[id] = (struct user_site){};
	spaces_forget(sites->spaces);
}

void user_sites_free(struct user_sites *sites)
{
	map_for_each(entry, &sites->stacks)
		user_stack_free(entry->value);
	map_free_values(&sites->stacks);
	map_free(&sites->ruled);
	managed_free(&sites->managed);
	spaces_free(sites->spaces);
}
