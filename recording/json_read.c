#include "recording/json_read.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "recording/file.h"
#include "recording/index.h"
#include "recording/timeline.h"
#include "util/text.h"

/* Frames that all stacks may hold together: a small file could name a huge number. */
#define MAX_FRAMES_IN_ALL 8000000
#define MAX_TYPES 256

struct listed_frame {
	struct rec_frame frame;
	bool program;
};

/* Reading goes on after a fault, with zeros, and the first fault is the one reported. */
struct reader {
	struct recording *recording;
	struct {
		ARRAY_OF(struct listed_frame);
	} frames;
	size_t frames_used;
	struct recording stated; /* the duration and the step of the file's timelines */
	struct map buckets, types;
	const char *section;
	size_t position;
	struct error *fault;
};

static void fault(struct reader *reader, const char *key, const char *problem)
{
	if (reader->fault)
		return;
	reader->fault = error_failed("\"%s\" %s", key, problem);
	if (reader->section)
		reader->fault =
			error_wrap(reader->fault, "in %s[%zu]", reader->section, reader->position);
}

static struct json_object *member(const struct json_object *object, const char *key)
{
	struct json_object *value = NULL;

	json_object_object_get_ex(object, key, &value);
	return value;
}

static struct json_object *expect(struct reader *reader, struct json_object *value, const char *key,
				  enum json_type type)
{
	static const char *const problems[] = {
		[json_type_boolean] = "is neither true nor false",
		[json_type_object] = "has something else in place of an object",
		[json_type_array] = "has something else in place of a list",
		[json_type_string] = "is not text",
	};

	if (!value || json_object_is_type(value, type))
		return value;
	fault(reader, key, problems[type]);
	return NULL;
}

static struct json_object *child(struct reader *reader, const struct json_object *object,
				 const char *key, enum json_type type)
{
	return expect(reader, member(object, key), key, type);
}

/* jq writes large numbers with an exponent, and its arithmetic leaves fractions. */
static uint64_t as_number(struct reader *reader, const struct json_object *value, const char *key)
{
	double real = json_object_get_double(value);

	if (json_object_is_type(value, json_type_int) && real >= 0)
		return json_object_get_uint64(value);
	if (json_object_is_type(value, json_type_double) && real >= 0 && real <= 0x1p64)
		return real < 0x1p64 ? (uint64_t)round(real) : UINT64_MAX;
	if (value)
		fault(reader, key, "is not a number from 0 up");
	return 0;
}

static uint64_t number(struct reader *reader, const struct json_object *object, const char *key)
{
	return as_number(reader, member(object, key), key);
}

static uint32_t small(struct reader *reader, const struct json_object *object, const char *key)
{
	uint64_t value = number(reader, object, key);

	if (value > UINT32_MAX)
		fault(reader, key, "is too large");
	return (uint32_t)value;
}

static const char *as_text(struct reader *reader, struct json_object *value, const char *key)
{
	return recording_text(reader->recording,
			      json_object_get_string(expect(reader, value, key, json_type_string)));
}

static const char *text(struct reader *reader, const struct json_object *object, const char *key)
{
	return as_text(reader, member(object, key), key);
}

/* One of lprobe's own words, however a hand has typed it. A later release may have more of them. */
static const char *keyword(struct reader *reader, const struct json_object *object, const char *key)
{
	const char *typed = json_object_get_string(child(reader, object, key, json_type_string));
	_free_ char *word = typed ? xstrdup(typed + strspn(typed, " ")) : NULL;
	size_t length = word ? strlen(word) : 0;

	while (length && word[length - 1] == ' ')
		word[--length] = '\0';
	for (size_t i = 0; i < length; i++)
		word[i] = (char)tolower((unsigned char)word[i]);
	return recording_text(reader->recording, word);
}

static const char *count_type(struct reader *reader, const char *key, const char *type)
{
	map_add(&reader->types, &type, sizeof(type));
	if (reader->types.count > MAX_TYPES)
		fault(reader, key, "passes the limit of 256 different types of lock");
	return type;
}

static const char *lock_type(struct reader *reader, const struct json_object *object)
{
	return count_type(reader, "type", keyword(reader, object, "type"));
}

static bool flag(struct reader *reader, const struct json_object *object, const char *key)
{
	return json_object_get_boolean(child(reader, object, key, json_type_boolean));
}

static uint64_t address(struct reader *reader, const struct json_object *object)
{
	const char *hex =
		json_object_get_string(child(reader, object, "address", json_type_string));
	uint64_t value = 0;

	if (hex && !parse_u64(hex, 16, &value))
		fault(reader, "address", "is not a hex number");
	return value;
}

static enum wait_mode mode(struct reader *reader, const struct json_object *object)
{
	return wait_mode_named(keyword(reader, object, "mode"));
}

struct cursor {
	const struct json_object *array;
	const char *key;
	size_t next;
	struct json_object *item;
};

static struct cursor list(struct reader *reader, const struct json_object *object, const char *key)
{
	return (struct cursor){ child(reader, object, key, json_type_array), key, 0, NULL };
}

static bool next_value(struct reader *reader, struct cursor *cursor)
{
	if (reader->fault || cursor->next >= json_count(cursor->array))
		return false;
	cursor->item = json_object_array_get_idx(cursor->array, cursor->next++);
	return true;
}

static bool next_object(struct reader *reader, struct cursor *cursor)
{
	if (!next_value(reader, cursor))
		return false;
	if (!json_object_is_type(cursor->item, json_type_object))
		fault(reader, cursor->key, "has something else in place of an object");
	return !reader->fault;
}

static void read_histogram(struct reader *reader, const struct json_object *object, const char *key,
			   struct stats *stats)
{
	for (struct cursor at = list(reader, object, key); next_value(reader, &at);) {
		uint64_t values[3];

		if (json_count(at.item) < ARRAY_SIZE(values)) {
			fault(reader, key, "has a bucket that is not [low_ns, high_ns, count]");
			return;
		}
		for (size_t i = 0; i < ARRAY_SIZE(values); i++)
			values[i] = as_number(reader, json_object_array_get_idx(at.item, i), key);
		map_add(&reader->buckets, values, 2 * sizeof(*values));
		if (reader->buckets.count > RECORDING_MAX_BUCKETS)
			fault(reader, key, "has more different buckets than the limit of 4096");
		stats_add_bucket(stats, values[0], values[1], values[2]);
	}
}

static struct stats read_sums(struct reader *reader, const struct json_object *object)
{
	return (struct stats){
		.count = number(reader, object, "waits"),
		.total_ns = number(reader, object, "wait_ns"),
		.spin_ns = number(reader, object, "spin_ns"),
		.max_ns = number(reader, object, "max_ns"),
	};
}

static struct stats read_waits(struct reader *reader, const struct json_object *object)
{
	struct stats waits = read_sums(reader, object);

	waits.stated_p50_ns = number(reader, object, "p50_ns");
	waits.stated_p99_ns = number(reader, object, "p99_ns");
	read_histogram(reader, object, "histogram", &waits);
	return waits;
}

static struct rec_frame read_frame(struct reader *reader, const struct json_object *object)
{
	return (struct rec_frame){
		.function = text(reader, object, "function"),
		.object = text(reader, object, "object"),
		.file = text(reader, object, "file"),
		.line = small(reader, object, "line"),
		.inlined = flag(reader, object, "inlined"),
	};
}

static struct rec_task read_task(struct reader *reader, const struct json_object *object)
{
	return (struct rec_task){ text(reader, object, "comm"), small(reader, object, "pid"),
				  small(reader, object, "tid"), text(reader, object, "cgroup") };
}

static const struct rec_stack *read_stack(struct reader *reader, const struct json_object *object,
					  const char *key)
{
	struct cursor at = list(reader, object, key);
	size_t count = json_count(at.array), program_at = 0;
	_free_ struct rec_frame *frames = NULL;

	reader->frames_used += count;
	if (count > RECORDING_MAX_FRAMES || reader->frames_used > MAX_FRAMES_IN_ALL) {
		fault(reader, key, "passes the limit of 1024 frames, or 8 million in all stacks");
		return NULL;
	}
	frames = xcalloc(count + 1, sizeof(*frames));
	while (next_value(reader, &at)) {
		uint64_t index = as_number(reader, at.item, key);

		if (index >= reader->frames.count) {
			fault(reader, key, "names a frame that is not in \"frames\"");
			break;
		}
		frames[at.next - 1] = reader->frames.items[index].frame;
		if (reader->frames.items[index].program && !program_at)
			program_at = at.next - 1;
	}
	return recording_joined_stack(reader->recording, frames, count, program_at);
}

/* The stack, or else the one frame that stands beside it. */
static const struct rec_stack *read_place(struct reader *reader, const struct json_object *object)
{
	const struct rec_stack *stack = read_stack(reader, object, "stack");
	struct rec_frame frame = read_frame(reader, object);

	return stack ?: recording_stack(reader->recording, &frame, frame.function || frame.file);
}

/* What @sum lacks of the @stated figures. */
static struct stats shortfall(const struct stats *stated, const struct stats *sum)
{
	return (struct stats){
		.count = subtract_capped(stated->count, sum->count),
		.total_ns = subtract_capped(stated->total_ns, sum->total_ns),
		.spin_ns = subtract_capped(stated->spin_ns, sum->spin_ns),
	};
}

/* A row's own figures rule. Its paths, or else its callers, say how they are divided. */
static void read_paths(struct reader *reader, const struct json_object *object,
		       struct rec_lock *lock)
{
	struct cursor at = list(reader, object, member(object, "paths") ? "paths" : "callers");
	bool spins = !member(object, "spin_ns") &&
		     wait_type_has(wait_type_named(lock->id.type), TRAIT_SPINS);
	_stats_ struct stats stated = read_waits(reader, object), before = lock->waits;
	enum wait_mode row_mode = member(object, "paths") ? WAIT_EXCLUSIVE : mode(reader, object);
	struct stats rest;

	lock->waits = (struct stats){};
	while (next_object(reader, &at)) {
		_stats_ struct stats waits = read_waits(reader, at.item);

		waits.spin_ns = spins ? waits.total_ns : waits.spin_ns;
		recording_add_waits(reader->recording, lock, read_place(reader, at.item),
				    mode(reader, at.item) ?: row_mode,
				    text(reader, at.item, "probe"), &waits);
	}
	stated.spin_ns = spins ? stated.total_ns : stated.spin_ns;
	rest = shortfall(&stated, &lock->waits);
	recording_add_waits(reader->recording, lock, NULL, row_mode, NULL, &rest);
	if (!member(object, "wait_ns"))
		fault(reader, "wait_ns", "is missing");
	stats_free(&lock->waits);
	stats_add(&lock->waits, &before);
	stats_add(&lock->waits, &stated);
}

static void read_tasks(struct reader *reader, const struct json_object *object,
		       struct rec_waiters *tasks, struct rec_cgroups *cgroups)
{
	for (struct cursor at = list(reader, object, "tasks"); next_object(reader, &at);) {
		struct stats waits = read_sums(reader, at.item);

		recording_add_task_to(reader->recording, tasks, read_task(reader, at.item), &waits);
	}
	for (struct cursor at = list(reader, object, "cgroups"); next_object(reader, &at);) {
		struct stats waits = read_sums(reader, at.item);

		recording_add_cgroup_to(reader->recording, cgroups, text(reader, at.item, "path"),
					&waits);
	}
}

/* The caller frees the links. */
static struct rec_link *read_links(struct reader *reader, const struct json_object *object,
				   const char *key, size_t *count)
{
	ARRAY(struct rec_link) links = {};

	for (struct cursor at = list(reader, object, key); next_object(reader, &at);)
		array_push(&links, (struct rec_link){ read_task(reader, at.item),
						      text(reader, at.item, "lock"),
						      text(reader, at.item, "what"),
						      read_stack(reader, at.item, "stack") });
	*count = links.count;
	return links.items;
}

static struct rec_cause read_cause(struct reader *reader, const struct json_object *object)
{
	struct rec_cause cause = {
		.state = rec_state_named(keyword(reader, object, "state")),
		.task = read_task(reader, object),
		.stack = read_place(reader, object),
		.lock = text(reader, object, "lock"),
	};
	_free_ struct rec_link *links = read_links(reader, object, "through", &cause.through.count);

	cause.through.links = links;
	return keep_cause(reader->recording, cause);
}

static void read_timeline(struct reader *reader, const struct json_object *object,
			  struct rec_lock *lock)
{
	struct rec_lock steps = {};

	for (struct cursor at = list(reader, object, "timeline"); next_value(reader, &at);)
		array_push(&steps.timeline, as_number(reader, at.item, at.key));
	if (steps.timeline.count && !reader->stated.timeline_step_ns)
		fault(reader, "timeline", "has no \"timeline_step_ns\"");
	timeline_add(reader->recording, lock, &reader->stated, &steps, 0);
	array_free(&steps.timeline);
}

static void read_lock(struct reader *reader, const struct json_object *object)
{
	struct rec_lock_id id = { text(reader, object, "name"), text(reader, object, "named_by"),
				  lock_type(reader, object), text(reader, object, "object"),
				  flag(reader, object, "user") };
	struct rec_lock *lock = recording_lock(reader->recording, id);

	read_paths(reader, object, lock);
	lock->instance_count =
		add_capped(lock->instance_count, number(reader, object, "instance_count"));
	if (flag(reader, object, "sampled"))
		lock->sampled_waits =
			add_capped(lock->sampled_waits, number(reader, object, "sampled_waits")
								?: number(reader, object, "waits"));
	lock->program_sampled_waits = add_capped(lock->program_sampled_waits,
						 number(reader, object, "program_sampled_waits"));
	lock->holder_hint = text(reader, object, "holder_hint");
	for (struct cursor at = list(reader, object, "instances"); next_object(reader, &at);) {
		struct stats waits = read_sums(reader, at.item);

		recording_add_instance(reader->recording, lock, text(reader, at.item, "name"),
				       address(reader, at.item), text(reader, at.item, "what"),
				       &waits);
	}
	for (struct cursor at = list(reader, object, "holders"); next_object(reader, &at);) {
		struct stats waits = read_sums(reader, at.item);

		recording_add_holder(reader->recording, lock, read_task(reader, at.item),
				     read_place(reader, at.item), &waits);
	}
	for (struct cursor at = list(reader, object, "causes"); next_object(reader, &at);) {
		struct rec_cause cause = read_cause(reader, at.item);

		recording_add_cause(
			reader->recording, lock, &cause,
			(struct rec_evidence){ .timed_ns = number(reader, at.item, "wait_ns") });
	}
	read_timeline(reader, object, lock);
	read_tasks(reader, object, &lock->tasks, &lock->cgroups);
}

/* Reads PREFIX_ns, PREFIX_count and so on. Returns whether the time is known. */
static bool read_timing(struct reader *reader, const struct json_object *object, const char *prefix,
			struct stats *stats)
{
	const struct {
		const char *suffix;
		uint64_t *value;
	} fields[] = {
		{ "count", &stats->count },
		{ "max_ns", &stats->max_ns },
		{ "p50_ns", &stats->stated_p50_ns },
		{ "p99_ns", &stats->stated_p99_ns },
	};
	_free_ char *total = xasprintf("%s_ns", prefix);
	_free_ char *histogram = xasprintf("%s_histogram", prefix);

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		_free_ char *key = xasprintf("%s_%s", prefix, fields[i].suffix);

		*fields[i].value = number(reader, object, key);
	}
	stats->total_ns = number(reader, object, total);
	read_histogram(reader, object, histogram, stats);
	return member(object, total);
}

static void read_probe(struct reader *reader, const struct json_object *object)
{
	struct rec_probe probe = {
		.event = text(reader, object, "event"),
		.is_site = str_equal(keyword(reader, object, "kind"), "site"),
		.place = text(reader, object, "place"),
		.where = read_frame(reader, object),
		.lock = text(reader, object, "lock"),
		.type = lock_type(reader, object),
		.mode = mode(reader, object),
		.calls = number(reader, object, "calls"),
		.missed = number(reader, object, "missed"),
		.waits = read_waits(reader, object),
		.longest_holder = read_task(
			reader, child(reader, object, "longest_holder", json_type_object)),
		.cost_ns = number(reader, object, "cost_ns"),
		.detached = flag(reader, object, "detached"),
		.note = text(reader, object, "note"),
	};

	probe.has_inside = read_timing(reader, object, "time", &probe.inside);
	probe.has_hold = read_timing(reader, object, "hold", &probe.hold);
	probe.is_site |= probe.has_hold && !member(object, "kind");
	recording_add_probe(reader->recording, &probe);
	stats_free(&probe.waits);
	stats_free(&probe.inside);
	stats_free(&probe.hold);
}

static void read_stuck(struct reader *reader, const struct json_object *object)
{
	struct rec_stuck stuck = {
		.task = read_task(reader, object),
		.holder = read_task(reader, child(reader, object, "holder", json_type_object)),
		.lock = text(reader, object, "lock"),
		.type = lock_type(reader, object),
		.mode = mode(reader, object),
		.address = address(reader, object),
		.wait_ns = number(reader, object, "wait_ns"),
		.before_start = flag(reader, object, "before_start"),
		.stack = read_place(reader, object),
		.holder_stack = read_stack(reader, object, "holder_stack"),
		.what = text(reader, object, "what"),
		.cause = read_cause(reader, child(reader, object, "cause", json_type_object)),
	};

	recording_add_stuck(reader->recording, stuck);
}

static int64_t read_start(struct reader *reader, const struct json_object *object)
{
	const struct json_object *start = member(object, "start_ns");

	if (start && !json_object_is_type(start, json_type_int) &&
	    !(json_object_is_type(start, json_type_double) &&
	      fabs(json_object_get_double(start)) < 0x1p62)) {
		fault(reader, "start_ns", "is not a time in nanoseconds");
		return 0;
	}
	return timeline_shift(json_object_get_int64(start), 0, false);
}

static void read_worst(struct reader *reader, const struct json_object *object)
{
	struct rec_worst worst = {
		.task = read_task(reader, object),
		.lock = text(reader, object, "lock"),
		.type = lock_type(reader, object),
		.what = text(reader, object, "what"),
		.mode = mode(reader, object),
		.start_ns = read_start(reader, object),
		.wait_ns = number(reader, object, "wait_ns"),
		.stack = read_place(reader, object),
		.cause = read_cause(reader, child(reader, object, "cause", json_type_object)),
	};

	recording_add_worst(reader->recording, worst);
}

static void read_deadlock(struct reader *reader, const struct json_object *object)
{
	size_t count;
	_free_ struct rec_link *links = read_links(reader, object, "tasks", &count);

	recording_add_deadlock(reader->recording, (struct rec_chain){ links, count });
}

static void read_other(struct reader *reader, const struct json_object *object)
{
	struct rec_other other = {
		.kind = rec_other_kind_named(keyword(reader, object, "kind")),
		.comm = text(reader, object, "comm"),
		.where = read_frame(reader, object),
		.stack = read_stack(reader, object, "stack"),
		.wait_ns = number(reader, object, "wait_ns"),
	};

	recording_add_other(reader->recording, other);
}

static void read_program(struct reader *reader, const struct json_object *object)
{
	struct rec_program program = {
		.name = text(reader, object, "name"),
		.tag = text(reader, object, "tag"),
		.type = keyword(reader, object, "type"),
		.id = small(reader, object, "id"),
		.xlated_bytes = small(reader, object, "xlated_bytes"),
		.jited_bytes = small(reader, object, "jited_bytes"),
		.verified_instructions = small(reader, object, "verified_instructions"),
		.has_stats = member(object, "run_count"),
		.run_count = number(reader, object, "run_count"),
		.run_time_ns = number(reader, object, "run_time_ns"),
		.recursion_misses = number(reader, object, "recursion_misses"),
	};

	recording_add_program(reader->recording, program);
}

static struct rec_origin read_origin(struct reader *reader, const struct json_object *object)
{
	const struct json_object *host = child(reader, object, "host", json_type_object);
	struct rec_origin origin = {
		.host = text(reader, host, "name"),
		.release = text(reader, host, "release"),
		.arch = text(reader, host, "arch"),
		.build_id = text(reader, host, "build_id"),
		.cpus = small(reader, host, "cpus"),
		.started = text(reader, object, "started"),
		.started_ms = small(reader, object, "started_ms"),
		.duration_ns = number(reader, object, "duration_ns"),
		.tool_version = text(reader, object, "lprobe_version"),
		.source = text(reader, object, "source"),
	};

	for (struct cursor at = list(reader, object, "command"); next_value(reader, &at);)
		array_push(&origin.command, as_text(reader, at.item, at.key) ?: "");
	return origin;
}

static void read_part(struct reader *reader, const struct json_object *object)
{
	array_push(&reader->recording->parts, read_origin(reader, object));
}

static void read_listed_frame(struct reader *reader, const struct json_object *object)
{
	array_push(&reader->frames, (struct listed_frame){ read_frame(reader, object),
							   flag(reader, object, "program") });
}

static void read_filter(struct reader *reader, const struct json_object *object)
{
	recording_add_filter(reader->recording, text(reader, object, "name"),
			     text(reader, object, "value"));
}

static void read_loss(struct reader *reader, const struct json_object *object)
{
	recording_add_loss(reader->recording, (struct rec_loss){ keyword(reader, object, "kind"),
								 text(reader, object, "what"),
								 text(reader, object, "cure"),
								 number(reader, object, "count") });
}

static void read_section(struct reader *reader, const struct json_object *object, const char *key,
			 void (*read_item)(struct reader *, const struct json_object *))
{
	for (struct cursor at = list(reader, object, key); next_object(reader, &at);) {
		reader->section = key;
		reader->position = at.next - 1;
		read_item(reader, at.item);
		reader->section = NULL;
	}
}

static void read_other_total(struct reader *reader, const struct json_object *total)
{
	struct rec_other rest = { .kind = REC_OTHER_UNINTERRUPTIBLE,
				  .wait_ns = number(reader, total, "other_wait_ns") };

	array_for_each(other, &reader->recording->other_waits)
		if ((*other)->kind != REC_OTHER_FUTEX)
			rest.wait_ns = subtract_capped(rest.wait_ns, (*other)->wait_ns);
	recording_add_other(reader->recording, rest);
}

/* The totals stand, whatever rows a full map or a script has taken out. */
static void read_totals(struct reader *reader, const struct json_object *document)
{
	const struct json_object *total = child(reader, document, "total", json_type_object);
	struct recording *recording = reader->recording;
	struct stats stated = read_sums(reader, total), rows = {};
	uint64_t unexplained = number(reader, total, "lost");

	array_for_each(lock, &recording->locks)
		stats_add_sums(&rows, &(*lock)->waits);
	if (member(total, "other_wait_ns"))
		read_other_total(reader, total);
	recording->unlisted = shortfall(&stated, &rows);
	recording->unlisted.max_ns = stated.max_ns > rows.max_ns ? stated.max_ns : 0;
	array_for_each(loss, &recording->losses)
		unexplained = subtract_capped(unexplained, loss->count);
	recording_add_loss(recording, (struct rec_loss){ "other", "were lost", NULL, unexplained });
}

/* Its share is worked out again. */
static struct rec_cost read_cost(struct reader *reader, const struct json_object *document)
{
	const struct json_object *cost = child(reader, document, "cost", json_type_object);
	double budget = json_object_get_double(member(cost, "budget"));

	if (member(cost, "budget") && !(budget > 0 && budget <= 1)) {
		fault(reader, "budget", "is not a number above 0 and up to 1");
		budget = 0;
	}
	return (struct rec_cost){
		.known = member(cost, "cpu_ns"),
		.budget_ppm = lround(budget * 1e6),
		.cpu_ns = number(reader, cost, "cpu_ns"),
		.counting_ns = number(reader, cost, "counting_ns"),
		.stacks_ns = number(reader, cost, "stacks_ns"),
	};
}

static void read_coverage(struct reader *reader, const struct json_object *document)
{
	struct json_object *sources = child(reader, document, "sources", json_type_object);
	struct recording *recording = reader->recording;

	for (struct cursor at = list(reader, document, "types"); next_value(reader, &at);)
		recording_add_type(recording,
				   count_type(reader, at.key, as_text(reader, at.item, at.key)));
	for (struct cursor at = list(reader, document, "types_not_seen"); next_value(reader, &at);)
		recording_add_unseen_type(
			recording, count_type(reader, at.key, as_text(reader, at.item, at.key)));
	for (struct cursor at = list(reader, document, "not_seen"); next_value(reader, &at);) {
		const char *note = as_text(reader, at.item, at.key);

		recording_add_note(recording, REC_NOTE_UNSEEN, note);
		/* Older recordings list this type as covered, and deny it only in words. */
		if (!member(document, "types_not_seen") &&
		    str_starts(note ?: "", "spinlocks, since"))
			recording_add_unseen_type(recording, wait_type_name(WAIT_SPINLOCK));
	}
	if (!sources)
		return;
	json_object_object_foreach(
		sources, type, source) if (!source || json_object_is_type(source, json_type_string))
		recording_add_source(recording,
				     count_type(reader, "sources", recording_text(recording, type)),
				     json_object_get_string(source));
}

struct error *json_check_format(const struct json_object *document)
{
	const struct json_object *version = member(document, "version");
	double value = json_object_get_double(version);

	if (!str_equal(json_get_string(document, "format"), RECORDING_FORMAT))
		return error_hint(error_failed("not an lprobe recording: it is JSON, but its "
					       "\"format\" is not \"" RECORDING_FORMAT "\""),
				  "a recording is made with: lprobe contention -o FILE");
	if (!(json_object_is_type(version, json_type_int) ||
	      json_object_is_type(version, json_type_double)) ||
	    !(value >= 1))
		return error_failed("its \"version\" is missing, or is not a number from 1 up");
	if (value > RECORDING_VERSION)
		return error_hint(
			error_new(
				ERROR_UNSUPPORTED,
				"it is a version %g recording, and this lprobe reads up to version %d",
				value, RECORDING_VERSION),
			"read it with a newer lprobe");
	return NULL;
}

struct error *json_read_recording(const struct json_object *document, struct recording **recording)
{
	_recording_ struct recording *made = recording_new();
	struct reader state = { .recording = made }, *reader = &state;

	if (!member(document, "duration_ns") || !member(document, "locks"))
		fault(reader, member(document, "locks") ? "duration_ns" : "locks", "is missing");
	made->origin = read_origin(reader, document);
	reader->stated.origin.duration_ns = made->origin.duration_ns;
	reader->stated.timeline_step_ns = made->timeline_step_ns =
		number(reader, document, "timeline_step_ns");
	read_section(reader, document, "parts", read_part);
	read_section(reader, document, "filters", read_filter);
	read_section(reader, document, "frames", read_listed_frame);
	read_section(reader, document, "locks", read_lock);
	read_section(reader, document, "probes", read_probe);
	read_section(reader, document, "stuck", read_stuck);
	read_section(reader, document, "worst", read_worst);
	read_section(reader, document, "deadlocks", read_deadlock);
	read_section(reader, document, "other_waits", read_other);
	read_section(reader, document, "losses", read_loss);
	read_section(reader, child(reader, document, "bpf", json_type_object), "programs",
		     read_program);
	read_tasks(reader, document, &made->tasks, &made->cgroups);
	read_coverage(reader, document);
	for (struct cursor at = list(reader, document, "notes"); next_value(reader, &at);)
		recording_add_note(made, REC_NOTE_PLAIN, as_text(reader, at.item, at.key));
	made->cost = read_cost(reader, document);
	read_totals(reader, document);
	array_free(&reader->frames);
	map_free(&reader->buckets);
	map_free(&reader->types);
	if (reader->fault)
		return error_wrap(reader->fault, "the recording is damaged");
	recording_finish(made);
	*recording = take(made);
	return NULL;
}
