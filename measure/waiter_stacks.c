#include "measure/waiter_stacks.h"

#include "analysis/record_split.h"

/* New waits whose stack is taken in one pass. Among more, they are drawn by lot. */
#define TAKEN_PER_PASS 3
#define LONGEST_KEPT 128

struct wait_key {
	uint64_t tid, start_ns;
};

/* A wait that samples have met. */
struct met_wait {
	struct wait_key key;
	uint32_t row;
	uint64_t passes;
	struct program_sample sample;
};

struct sampled_row {
	struct program_samples samples;
	struct map index;	      /* a tid and a stack, to 1 + the place of their sample */
	struct task_waits_list tasks; /* as of the last snapshot */
};

struct waiter_stacks {
	struct program_stacks *stacks;
	struct map open; /* a struct wait_key, to its struct met_wait */
	struct map rows; /* an id, to its struct sampled_row */
	ARRAY(struct met_wait) longest;
};

struct waiter_stacks *waiter_stacks_new(struct program_stacks *stacks)
{
	return xmemdup(&(struct waiter_stacks){ .stacks = stacks }, sizeof(struct waiter_stacks));
}

static void free_rows(struct waiter_stacks *waiters)
{
	map_for_each(entry, &waiters->rows) {
		struct sampled_row *row = entry->value;

		array_free(&row->samples);
		array_free(&row->tasks);
		map_free(&row->index);
	}
	map_free_values(&waiters->rows);
	waiters->rows = (struct map){};
}

void waiter_stacks_free(struct waiter_stacks *waiters)
{
	if (!waiters)
		return;
	free_rows(waiters);
	map_free_values(&waiters->open);
	array_free(&waiters->longest);
	free(waiters);
}

static void remember_if_long(struct waiter_stacks *waiters, const struct met_wait *wait)
{
	struct met_wait *shortest = waiters->longest.items;

	if (waiters->longest.count < LONGEST_KEPT) {
		array_push(&waiters->longest, *wait);
		return;
	}
	array_for_each(other, &waiters->longest)
		if (other->passes < shortest->passes)
			shortest = other;
	if (shortest->passes < wait->passes)
		*shortest = *wait;
}

/* Only a wait that has ended is in its row's figures. */
static void end_wait(struct waiter_stacks *waiters, struct met_wait *wait)
{
	struct sampled_row *row =
		map_get_or_new(&waiters->rows, &wait->row, sizeof(wait->row), sizeof(*row));
	uint32_t key[] = { wait->sample.tid, wait->sample.stack };
	void **place = map_slot(&row->index, key, sizeof(key));
	struct program_sample *sum;

	if (!*place) {
		array_push(&row->samples,
			   (struct program_sample){ wait->sample.pid, key[0], .stack = key[1] });
		*place = (void *)row->samples.count;
	}
	sum = &row->samples.items[(size_t)*place - 1];
	sum->waits++;
	sum->ns += wait->sample.ns;
	if (wait->passes == 1)
		sum->brief_ns += wait->sample.brief_ns;
	remember_if_long(waiters, wait);
	free(wait);
}

static bool waits_in_kernel(const struct look *look)
{
	return !look->depth && look->mm && look->start_ns && look->row &&
	       !wait_type_has(look->type, TRAIT_IN_PROCESS) && look->type != WAIT_DECLARED;
}

/* It may be in another wait by now, which is then as good a sample. */
static void meet(struct waiter_stacks *waiters, const struct look *look, uint64_t weight_ns,
		 uint64_t interval_ns)
{
	struct program_stack_copy copy;
	uint32_t stack = program_stacks_take(waiters->stacks, look->address, &copy);
	struct met_wait wait = { .passes = 1 };

	if (!stack || !copy.wait_start_ns || !copy.wait_row)
		return;
	wait.key = (struct wait_key){ copy.tid, copy.wait_start_ns };
	wait.row = copy.wait_row;
	wait.sample = (struct program_sample){
		copy.pid, copy.tid,  stack,
		1,	  weight_ns, copy.time_ns - copy.wait_start_ns < interval_ns ? weight_ns : 0
	};
	if (!map_find(&waiters->open, &wait.key, sizeof(wait.key)))
		*map_slot(&waiters->open, &wait.key, sizeof(wait.key)) =
			xmemdup(&wait, sizeof(wait));
}

/* Moves a wait that goes on from @earlier to the open ones. */
static struct met_wait *carry_over(struct waiter_stacks *waiters, const struct map *earlier,
				   struct wait_key key)
{
	struct map_entry *entry = map_find(earlier, &key, sizeof(key));

	if (!entry || !entry->value)
		return NULL;
	return *map_slot(&waiters->open, &key, sizeof(key)) = take(entry->value);
}

static void end_the_rest(struct waiter_stacks *waiters, const struct map *earlier)
{
	map_for_each(entry, earlier)
		if (entry->value)
			end_wait(waiters, entry->value);
}

void waiter_stacks_observe(struct waiter_stacks *waiters, uint64_t now, uint64_t weight_ns,
			   const struct look *looks, size_t count)
{
	_cleanup_(map_free) struct map earlier = waiters->open;
	_array_ ARRAY(const struct look *) fresh = {};
	size_t taken, first = hash_bytes(&now, sizeof(now)) >> 1;

	waiters->open = (struct map){};
	for (const struct look *look = looks; look < looks + count; look++) {
		struct met_wait *wait;

		if (!waits_in_kernel(look))
			continue;
		wait = carry_over(waiters, &earlier,
				  (struct wait_key){ look->task.tid, look->start_ns });
		if (!wait) {
			array_push(&fresh, look);
			continue;
		}
		/* One that is met again stands only for itself, and ends before the next pass. */
		wait->passes++;
		wait->sample.ns = subtract_capped(now, look->start_ns) + weight_ns / 2 + 1;
	}
	end_the_rest(waiters, &earlier);
	taken = fresh.count < TAKEN_PER_PASS ? fresh.count : TAKEN_PER_PASS;
	for (size_t i = 0; i < taken; i++)
		meet(waiters, fresh.items[(first + i) % fresh.count],
		     weight_ns * fresh.count / taken + 1, weight_ns);
}

uint32_t waiter_stack_of(const struct waiter_stacks *waiters, uint32_t tid, uint64_t start_ns)
{
	struct wait_key key = { tid, start_ns };
	const struct met_wait *wait =
		map_get(&waiters->open, &key, sizeof(key))
			?: array_find(each, &waiters->longest,
				      each->key.tid == tid && each->key.start_ns == start_ns);

	return wait ? wait->sample.stack : 0;
}

void waiter_stacks_settle(struct waiter_stacks *waiters, const struct snapshot *snapshot)
{
	_cleanup_(map_free) struct map earlier = waiters->open;

	waiters->open = (struct map){};
	array_for_each(open, &snapshot->waits)
		carry_over(waiters, &earlier,
			   (struct wait_key){ open->task.tid, open->wait.start_ns });
	map_for_each(entry, &earlier)
		if (entry->value &&
		    ((struct met_wait *)entry->value)->key.start_ns > snapshot->time_ns)
			carry_over(waiters, &earlier, ((struct met_wait *)entry->value)->key);
	end_the_rest(waiters, &earlier);
	map_for_each(entry, &waiters->rows)
		((struct sampled_row *)entry->value)->tasks.count = 0;
	array_for_each(entry, &snapshot->shares) {
		const struct share *share = &entry->share;
		struct sampled_row *row = map_get(&waiters->rows, &share->row, sizeof(share->row));

		if (row && entry->table == TABLE_TASKS)
			array_push(&row->tasks, (struct task_waits){ share->task.pid,
								     share->task.tid,
								     { share->waits, share->wait_ns,
								       share->spin_ns,
								       .max_ns = share->max_ns } });
	}
}

bool waiter_stacks_record(struct waiter_stacks *waiters, struct record_job *job, uint32_t id,
			  struct rec_path path)
{
	const struct sampled_row *row = map_get(&waiters->rows, &id, sizeof(id));
	const struct placed_row *placed = placed_row(job, id);
	_cleanup_(split_free) struct split split = {};
	_array_ struct program_samples samples = {};

	if (!row || !path.stack)
		return false;
	array_for_each(sample, &row->samples)
		if (program_stacks_get(waiters->stacks, sample->stack))
			array_push(&samples, *sample);
	split_waits(&path.waits, &row->tasks, &samples, &split);
	placed->lock->program_sampled_waits += split.estimated_waits;
	array_for_each(part, &split)
		recording_add_waits(job->recording, placed->lock,
				    program_stacks_join(waiters->stacks, job->recording,
							&placed->info->frames, part->stack),
				    path.mode, path.probe, &part->waits);
	return true;
}

void waiter_stacks_clear(struct waiter_stacks *waiters)
{
	free_rows(waiters);
	waiters->longest.count = 0;
	map_for_each(entry, &waiters->open)
		program_stacks_keep(waiters->stacks,
				    ((struct met_wait *)entry->value)->sample.stack);
}
