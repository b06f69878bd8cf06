/* The table's single waits: deadlocks, tasks that are stuck, and the worst of those that ended. */
#include <string.h>
#include <sys/param.h>

#include "recording/open_time.h"
#include "recording/timeline.h"
#include "util/clock.h"
#include "util/format.h"
#include "views/table.h"

#define STUCK_NS (500 * NS_PER_MS)
#define STUCK_SHOWN 5
#define STANDBY_SHOWN 2
#define DEADLOCKS_SHOWN 3
#define DEADLOCK_FRAMES 6
#define DAY_NS (86400 * NS_PER_S)

/* A lock's name, what such a wait means, and what the lock guards. @stop stays on their line. */
static void put_lock(struct text_page *page, size_t indent, const char *name, const char *meaning,
		     const char *what, const char *stop)
{
	_free_ char *named = xasprintf("%s%s", name, meaning || what ? "" : stop);

	page_name(page, STYLE_NAME, 1, indent, named);
	if (meaning || what)
		page_words(page, STYLE_PLAIN, indent, " (%s%s%s)%s", meaning ?: "",
			   meaning && what ? " " : "", what ?: "", stop);
}

static uint64_t key_of(const struct rec_task *task)
{
	const uint64_t words[] = { task->tid, (uintptr_t)task->comm };

	return hash_bytes(words, sizeof(words));
}

static void put_member(struct text_page *page, const struct rec_chain *cycle, size_t index,
		       const struct map *open, const struct view *view)
{
	const struct rec_link *link = &cycle->links[index];
	uint64_t key = key_of(&link->task);
	const struct rec_stuck *stuck = map_get(open, &key, sizeof(key));
	_free_ char *task = task_label(&link->task);
	_free_ char *holder = task_label(&cycle->links[(index + 1) % cycle->count].task);

	page_words(page, STYLE_PLAIN, 4, "  %s %s", task, stuck ? "has waited" : "waited");
	if (stuck)
		page_words(page, STYLE_PLAIN, 4, " %s%s", stuck->before_start ? "over " : "",
			   format_time(stuck->wait_ns).text);
	page_words(page, STYLE_PLAIN, 4, " for");
	put_lock(page, 4, link->lock ?: "an unknown lock", NULL, link->what, ",");
	page_words_line(page, STYLE_PLAIN, 4, " held by %s", holder);
	table_put_frames(page, link->stack, 0,
			 view->stacks || !view->limit ? SIZE_MAX : DEADLOCK_FRAMES, 6);
}

void table_put_deadlocks(struct text_page *page, const struct recording *recording,
			 const struct view *view)
{
	size_t shown = rows_shown(recording->deadlocks.count, view->limit ? DEADLOCKS_SHOWN : 0);
	_cleanup_(map_free) struct map open = {};

	array_for_each(stuck, &recording->stuck) {
		uint64_t key = key_of(&stuck->task);

		*map_slot(&open, &key, sizeof(key)) = stuck;
	}
	for (size_t i = 0; i < shown; i++) {
		const struct rec_chain *cycle = &recording->deadlocks.items[i];

		if (cycle->count == 1)
			page_put_line(page, STYLE_BAD,
				      "DEADLOCK: a task waits for a lock that it holds");
		else
			page_put_line(page, STYLE_BAD, "DEADLOCK: %zu tasks wait for one another",
				      cycle->count);
		for (size_t member = 0; member < cycle->count; member++)
			put_member(page, cycle, member, &open, view);
	}
	if (shown < recording->deadlocks.count)
		page_put_line(page, STYLE_BAD, "and %zu more (--limit 0 shows all)",
			      recording->deadlocks.count - shown);
}

static void put_continuation(struct text_page *page, size_t indent, const char *words,
			     const char *rest)
{
	page_end_line(page);
	page_pad(page, indent);
	page_words(page, STYLE_PLAIN, indent + 2, "%s %s", words, rest);
}

static void put_stuck_stacks(struct text_page *page, const struct rec_stuck *stuck)
{
	const struct rec_cause *cause = &stuck->cause;
	const struct rec_stack *holder = stuck->holder_stack;

	table_put_stack(page, stuck->stack, 0, 4);
	if (!holder)
		holder = cause->through.count ? cause->through.links[0].stack : cause->stack;
	if (holder) {
		page_put_line(page, STYLE_PLAIN, "  the holder is in:");
		table_put_stack(page, holder, 0, 4);
	}
	if (cause->through.count && cause->stack) {
		page_put_line(page, STYLE_PLAIN, "  the task at the end of the chain is in:");
		table_put_stack(page, cause->stack, 0, 4);
	}
}

/* The longest of the waits for one lock stands for them all. */
struct queue {
	const struct rec_stuck *longest;
	size_t behind;
};

static void put_queue(struct text_page *page, const struct queue *queue, const struct view *view)
{
	const struct rec_stuck *stuck = queue->longest;
	_free_ char *task = task_label(&stuck->task), *holder = task_label(&stuck->holder);
	_free_ char *because = cause_label(&stuck->cause, 1, stack_place(stuck->cause.stack));
	_free_ char *unnamed = xasprintf("an unknown %s", stuck->type ?: "lock");
	_free_ char *source = frame_source(rec_stack_caller(stuck->stack));
	const char *caller = rec_stack_caller(stuck->stack)->function;
	size_t indent;

	page_put(page, STYLE_BAD, "STUCK for %s%s:", stuck->before_start ? "over " : "",
		 format_time(stuck->wait_ns).text);
	indent = page->column + 1;
	page_words(page, STYLE_PLAIN, indent, " %s", task);
	if (queue->behind)
		page_words(page, STYLE_PLAIN, indent, " and %zu more", queue->behind);
	page_words(page, STYLE_PLAIN, indent, " on");
	put_lock(page, indent, stuck->lock ?: unnamed, lock_meaning(stuck->lock, stuck->mode),
		 stuck->what, "");
	if (caller)
		page_words(page, STYLE_PLAIN, indent, " in %s", caller);
	if (source)
		page_words(page, STYLE_FAINT, indent, " (%s)", source);
	if (rec_task_is_known(&stuck->holder)) {
		if (page->column < page->width)
			page_put(page, STYLE_PLAIN, ",");
		put_continuation(page, indent, "held by", holder);
	}
	if (cause_is_known(&stuck->cause))
		put_continuation(page, indent, "because", because);
	page_end_line(page);
	if (view->stacks)
		put_stuck_stacks(page, stuck);
}

static void find_deadlocked(const struct recording *recording, struct map *tasks)
{
	array_for_each(cycle, &recording->deadlocks) {
		for (size_t i = 0; i < cycle->count; i++) {
			uint64_t key = key_of(&cycle->links[i].task);

			map_add(tasks, &key, sizeof(key));
		}
	}
}

/* Tasks that wait for pages of one file, say, are in one queue. */
static struct queue *queue_for(struct map *queues, const struct rec_stuck *stuck, bool singly)
{
	const uint64_t key[] = { (uintptr_t)stuck->lock, (uintptr_t)stuck->what,
				 stuck->what ? 0 : stuck->address, stuck->holder.tid,
				 singly || !stuck->lock ? (uintptr_t)stuck : 0 };

	return map_get_or_new(queues, key, sizeof(key), sizeof(struct queue));
}

/* On a busy machine some waits are under way at any moment, and those are not stuck. */
static void put_queues(struct text_page *page, const struct recording *recording,
		       const struct view *view, bool standby)
{
	uint64_t threshold = MIN(STUCK_NS, recording->origin.duration_ns / 2), longest = 0;
	_cleanup_(map_free_values) struct map queues = {}, deadlocked = {};
	size_t shown = 0, left = 0;

	find_deadlocked(recording, &deadlocked);
	array_for_each(stuck, &recording->stuck) {
		uint64_t key = key_of(&stuck->task);
		struct queue *queue;

		if (rec_stuck_is_standby(stuck) != standby ||
		    map_find(&deadlocked, &key, sizeof(key)))
			continue;
		queue = queue_for(&queues, stuck, !view->limit);
		if (queue->longest) {
			queue->behind++;
		} else if ((stuck->before_start || stuck->wait_ns >= threshold) &&
			   (!view->limit || shown < (standby ? STANDBY_SHOWN : STUCK_SHOWN))) {
			queue->longest = stuck;
			shown++;
		} else {
			longest = MAX(longest, stuck->wait_ns);
			left++;
		}
	}
	map_for_each(entry, &queues)
		if (((struct queue *)entry->value)->longest)
			put_queue(page, entry->value, view);
	if (left)
		page_words_line(page, STYLE_PLAIN, 0,
				"%zu%s %s still waiting at the end%s, for up to %s.", left,
				shown ? " more" : "", left == 1 ? "task was" : "tasks were",
				standby ? " in a file lock or a declared wait" : "",
				format_time(longest).text);
}

void table_put_stuck(struct text_page *page, const struct recording *recording,
		     const struct view *view, enum stuck_place place)
{
	uint64_t lost_ns =
		add_capped(recording_stalled_ns(recording), recording_other_ns(recording));
	bool stalled = recording->deadlocks.count || lost_ns > recording->origin.duration_ns / 20;

	if (place == STUCK_FIRST)
		put_queues(page, recording, view, false);
	if (place == (stalled ? STUCK_LAST : STUCK_FIRST))
		put_queues(page, recording, view, true);
}

char *table_moment(const struct recording *recording, int64_t time_ns)
{
	_free_ char *date = timeline_date(recording, time_ns);
	char *clock = date ? strchr(date, 'T') : NULL;

	if (!clock)
		return xasprintf("%c%s", time_ns < 0 ? '-' : '+', format_time(llabs(time_ns)).text);
	*clock++ = ' ';
	clock[strlen("12:00:03.2")] = '\0';
	return xasprintf("%s UTC", recording->origin.duration_ns >= DAY_NS || recording->parts.count
					   ? date
					   : clock);
}

void table_put_worst(struct text_page *page, const struct recording *recording, size_t count)
{
	const size_t indent = strlen("WORST  ");

	for (size_t i = 0; i < MIN(count, recording->worst.count); i++) {
		const struct rec_worst *worst = &recording->worst.items[i];
		_free_ char *because =
			cause_label(&worst->cause, 1, stack_place(worst->cause.stack));
		_free_ char *moment = table_moment(recording, worst->start_ns);
		_free_ char *task = task_label(&worst->task);

		page_put(page, STYLE_HEADING, "%-*s", (int)indent, i ? "" : "WORST");
		page_words(page, STYLE_PLAIN, indent, "%s at %s, %s on",
			   format_time(worst->wait_ns).text, moment, task);
		put_lock(page, indent, worst->lock ?: "an unknown lock",
			 lock_meaning(worst->lock, worst->mode), worst->what,
			 cause_is_known(&worst->cause) ? ":" : "");
		if (cause_is_known(&worst->cause))
			page_words(page, STYLE_PLAIN, indent, " %s", because);
		page_end_line(page);
	}
}
