/* The recording as a document. docs/recordings.md describes each key; none may ever change. */
#include "recording/json_write.h"

#include <inttypes.h>

#include "recording/cost.h"
#include "recording/rows.h"
#include "recording/timeline.h"
#include "util/json_text.h"

struct writer {
	const struct recording *recording;
	struct json_object *frames;
	struct map frame_places; /* a frame's index in @frames */
	size_t timeline_steps;
};

/* Sets an array that is already text. Lists of numbers would take a line and an object each. */
static void set_number_list(struct json_object *object, const char *key, struct text *elements)
{
	json_object_set_serializer(json_set_array(object, key), json_object_userdata_to_json_string,
				   xasprintf("[%s]", text_string(elements)),
				   json_object_free_userdata);
}

static void set_histogram(struct json_object *object, const char *key, const struct stats *stats)
{
	_text_ struct text list = {};

	array_for_each(bucket, &stats->buckets)
		text_printf(&list, "%s[%" PRIu64 ", %" PRIu64 ", %" PRIu64 "]",
			    list.length ? ", " : "", bucket->low_ns, bucket->high_ns,
			    bucket->count);
	set_number_list(object, key, &list);
}

static void set_known(struct json_object *object, const char *key, uint64_t value)
{
	json_set_number_if(object, key, value, value);
}

static void set_waits(struct json_object *object, const struct stats *waits)
{
	json_set_number(object, "waits", waits->count);
	json_set_number(object, "wait_ns", waits->total_ns);
	json_set_number(object, "spin_ns", waits->spin_ns);
	set_known(object, "max_ns", waits->max_ns);
}

static void set_percentiles(struct json_object *object, const struct stats *stats)
{
	set_known(object, "p50_ns", stats_percentile(stats, 50));
	set_known(object, "p99_ns", stats_percentile(stats, 99));
}

static void set_spread(struct json_object *object, const struct stats *waits)
{
	set_waits(object, waits);
	set_percentiles(object, waits);
	set_histogram(object, "histogram", waits);
}

static void set_frame(struct json_object *object, const struct rec_frame *frame)
{
	json_set_string(object, "function", frame->function);
	json_set_string(object, "file", frame->file);
	set_known(object, "line", frame->line);
	json_set_string(object, "object", frame->object);
}

static void set_task(struct json_object *object, const struct rec_task *task)
{
	json_set_string(object, "comm", task->comm);
	json_set_number_if(object, "pid", rec_task_is_known(task), task->pid);
	json_set_number_if(object, "tid", rec_task_is_known(task), task->tid);
}

static void set_placed_task(struct json_object *object, const struct rec_task *task)
{
	set_task(object, task);
	json_set_string(object, "cgroup", task->cgroup);
}

static size_t frame_place(struct writer *writer, const struct rec_frame *frame, bool program)
{
	const uint64_t key[] = { (uintptr_t)frame->function,
				 (uintptr_t)frame->file,
				 (uintptr_t)frame->object,
				 frame->line,
				 frame->inlined,
				 program };
	void **place = map_slot(&writer->frame_places, key, sizeof(key));
	size_t next = json_count(writer->frames);

	if (!*place) {
		struct json_object *object = json_push_object(writer->frames);

		set_frame(object, frame);
		json_set_bool(object, "inlined", frame->inlined);
		if (program)
			json_set_bool(object, "program", true);
		*place = xmemdup(&next, sizeof(next));
	}
	return *(size_t *)*place;
}

static void set_stack(struct writer *writer, struct json_object *object, const char *key,
		      const struct rec_stack *stack)
{
	_text_ struct text list = {};

	for (size_t i = 0; stack && i < stack->count; i++)
		text_printf(&list, "%s%zu", i ? ", " : "",
			    frame_place(writer, &stack->frames[i],
					stack->program_at && i >= stack->program_at));
	set_number_list(object, key, &list);
}

static void set_words(struct json_object *object, const char *key, const struct rec_words *words)
{
	struct json_object *array = json_set_array(object, key);

	array_for_each(word, words)
		json_object_array_add(array, json_string(*word));
}

static void set_origin(struct json_object *object, const struct rec_origin *origin)
{
	struct json_object *host;

	json_set_number(object, "duration_ns", origin->duration_ns);
	json_set_string(object, "started", origin->started);
	json_set_number(object, "started_ms", origin->started_ms);
	host = json_set_object(object, "host");
	json_set_string(host, "name", origin->host);
	json_set_string(host, "release", origin->release);
	json_set_string(host, "arch", origin->arch);
	set_known(host, "cpus", origin->cpus);
	json_set_string(host, "build_id", origin->build_id);
	json_set_string(object, "lprobe_version", origin->tool_version);
	set_words(object, "command", &origin->command);
	json_set_string(object, "source", origin->source);
}

static void set_tasks(struct json_object *parent, const struct rec_waiters *tasks,
		      const struct rec_cgroups *cgroups)
{
	struct json_object *array = json_set_array(parent, "tasks"), *object;

	array_for_each(task, tasks) {
		object = json_push_object(array);
		set_task(object, &(*task)->task);
		set_waits(object, &(*task)->waits);
	}
	array = json_set_array(parent, "cgroups");
	array_for_each(cgroup, cgroups) {
		object = json_push_object(array);
		json_set_string(object, "path", (*cgroup)->path);
		set_waits(object, &(*cgroup)->waits);
	}
}

/* Sums of the paths, for scripts. A reader works them out again. */
static void set_summaries(struct writer *writer, struct json_object *parent,
			  const struct rec_lock *lock)
{
	_rows_ struct rows modes = {}, callers = {};
	struct json_object *array = json_set_array(parent, "modes"), *object;

	rows_collect(&modes, writer->recording, lock, ROWS_BY_MODE);
	array_for_each(row, &modes) {
		if (!row->mode)
			continue;
		object = json_push_object(array);
		json_set_string(object, "mode", wait_mode_name(row->mode));
		set_waits(object, &row->waits);
		set_percentiles(object, &row->waits);
	}
	array = json_set_array(parent, "callers");
	rows_collect(&callers, writer->recording, lock, ROWS_BY_CALLER);
	array_for_each(row, &callers) {
		object = json_push_object(array);
		set_frame(object, rec_stack_caller(row->stack));
		json_set_string(object, "mode", wait_mode_name(row->mode));
		set_waits(object, &row->waits);
	}
}

static void set_holders(struct writer *writer, struct json_object *parent,
			const struct rec_lock *lock)
{
	struct json_object *array = json_set_array(parent, "holders");

	array_for_each(holder, &lock->holders) {
		struct json_object *object = json_push_object(array);

		set_frame(object, rec_stack_caller((*holder)->stack));
		set_placed_task(object, &(*holder)->task);
		set_waits(object, &(*holder)->waits);
		set_stack(writer, object, "stack", (*holder)->stack);
	}
	json_set_number(parent, "unknown_holder_ns", lock_unknown_holder_ns(lock));
	json_set_string(parent, "holder_hint", lock->holder_hint);
}

static void set_chain(struct writer *writer, struct json_object *parent, const char *key,
		      const struct rec_chain *chain)
{
	struct json_object *array = json_set_array(parent, key);

	for (size_t i = 0; i < chain->count; i++) {
		const struct rec_link *link = &chain->links[i];
		struct json_object *object = json_push_object(array);

		set_placed_task(object, &link->task);
		json_set_string(object, "lock", link->lock);
		json_set_string(object, "what", link->what);
		set_stack(writer, object, "stack", link->stack);
	}
}

static void set_cause(struct writer *writer, struct json_object *object,
		      const struct rec_cause *cause, uint64_t wait_ns)
{
	json_set_string(object, "state", rec_state_name(cause->state));
	set_placed_task(object, &cause->task);
	json_set_number(object, "wait_ns", wait_ns);
	set_frame(object, rec_stack_caller(cause->stack));
	set_stack(writer, object, "stack", cause->stack);
	json_set_string(object, "lock", cause->lock);
	set_chain(writer, object, "through", &cause->through);
}

static void set_timeline(struct writer *writer, struct json_object *object,
			 const struct rec_lock *lock)
{
	size_t steps = lock->timeline.count ? writer->timeline_steps : 0;
	_text_ struct text list = {};

	for (size_t i = 0; i < steps; i++)
		text_printf(&list, "%s%" PRIu64, i ? ", " : "", timeline_at(lock, i));
	set_number_list(object, "timeline", &list);
}

static void set_lock(struct writer *writer, struct json_object *parent, const struct rec_lock *lock)
{
	struct json_object *array, *object;

	json_set_string(parent, "name", lock->id.name);
	json_set_string(parent, "named_by", lock->id.named_by);
	json_set_string(parent, "type", lock->id.type);
	json_set_string(parent, "mode", wait_mode_name(lock_only_mode(lock)));
	json_set_string(parent, "object", lock->id.object);
	json_set_bool(parent, "user", lock->id.user);
	set_spread(parent, &lock->waits);
	json_set_bool(parent, "sampled", lock->sampled_waits);
	if (lock->sampled_waits)
		json_set_number(parent, "sampled_waits", lock->sampled_waits);
	json_set_number(parent, "program_sampled_waits", lock->program_sampled_waits);
	set_known(parent, "instance_count", lock->instance_count);
	array = json_set_array(parent, "instances");
	array_for_each(instance, &lock->instances) {
		object = json_push_object(array);
		json_set_string(object, "name", (*instance)->name);
		json_set_address(object, "address", (*instance)->address);
		json_set_string(object, "what", (*instance)->what);
		set_waits(object, &(*instance)->waits);
	}
	set_summaries(writer, parent, lock);
	set_holders(writer, parent, lock);
	array = json_set_array(parent, "causes");
	array_for_each(blame, &lock->causes)
		set_cause(writer, json_push_object(array), &(*blame)->cause, (*blame)->wait_ns);
	set_timeline(writer, parent, lock);
	array = json_set_array(parent, "paths");
	array_for_each(path, &lock->paths) {
		object = json_push_object(array);
		set_stack(writer, object, "stack", (*path)->stack);
		json_set_string(object, "mode", wait_mode_name((*path)->mode));
		json_set_string(object, "probe", (*path)->probe);
		set_spread(object, &(*path)->waits);
	}
	set_tasks(parent, &lock->tasks, &lock->cgroups);
}

/* PREFIX_ns, PREFIX_count, PREFIX_max_ns and so on, null unless @known. */
static void set_timing(struct json_object *object, const char *prefix, bool known,
		       const struct stats *stats)
{
	const struct {
		const char *suffix;
		uint64_t value;
		bool known;
	} fields[] = {
		{ "ns", stats->total_ns, true },
		{ "count", stats->count, true },
		{ "max_ns", stats->max_ns, false },
		{ "p50_ns", stats_percentile(stats, 50), false },
		{ "p99_ns", stats_percentile(stats, 99), false },
	};
	_free_ char *histogram = xasprintf("%s_histogram", prefix);

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		_free_ char *key = xasprintf("%s_%s", prefix, fields[i].suffix);

		json_set_number_if(object, key, known && (fields[i].known || fields[i].value),
				   fields[i].value);
	}
	set_histogram(object, histogram, stats);
}

static void set_optional_task(struct json_object *object, const char *key,
			      const struct rec_task *task)
{
	if (rec_task_is_known(task))
		set_placed_task(json_set_object(object, key), task);
	else
		json_set_string(object, key, NULL);
}

static void set_probe(struct json_object *object, const struct rec_probe *probe)
{
	json_set_string(object, "event", probe->event);
	json_set_string(object, "kind", probe->is_site ? "site" : "scope");
	json_set_string(object, "place", probe->place);
	set_frame(object, &probe->where);
	json_set_string(object, "lock", probe->lock);
	json_set_string(object, "type", probe->type);
	json_set_string(object, "mode", wait_mode_name(probe->mode));
	json_set_number(object, "calls", probe->calls);
	json_set_number(object, "missed", probe->missed);
	set_timing(object, "time", probe->has_inside, &probe->inside);
	set_spread(object, &probe->waits);
	set_timing(object, "hold", probe->has_hold, &probe->hold);
	set_optional_task(object, "longest_holder", &probe->longest_holder);
	set_known(object, "cost_ns", probe->cost_ns);
	json_set_bool(object, "detached", probe->detached);
	json_set_string(object, "note", probe->note);
}

static void set_stuck(struct writer *writer, struct json_object *object,
		      const struct rec_stuck *stuck)
{
	set_task(object, &stuck->task);
	json_set_string(object, "lock", stuck->lock);
	json_set_string(object, "type", stuck->type);
	json_set_string(object, "what", stuck->what);
	json_set_string(object, "mode", wait_mode_name(stuck->mode));
	if (stuck->address)
		json_set_address(object, "address", stuck->address);
	else
		json_set_string(object, "address", NULL);
	json_set_number(object, "wait_ns", stuck->wait_ns);
	json_set_bool(object, "before_start", stuck->before_start);
	set_frame(object, rec_stack_caller(stuck->stack));
	set_stack(writer, object, "stack", stuck->stack);
	set_optional_task(object, "holder", &stuck->holder);
	set_stack(writer, object, "holder_stack", stuck->holder_stack);
	set_cause(writer, json_set_object(object, "cause"), &stuck->cause, stuck->wait_ns);
}

static void set_worst(struct writer *writer, struct json_object *object,
		      const struct rec_worst *worst)
{
	_free_ char *started = timeline_date(writer->recording, worst->start_ns);

	json_set_string(object, "lock", worst->lock);
	json_set_string(object, "type", worst->type);
	json_set_string(object, "mode", wait_mode_name(worst->mode));
	json_set_string(object, "what", worst->what);
	json_object_object_add(object, "start_ns", json_object_new_int64(worst->start_ns));
	json_set_string(object, "started", started);
	json_set_number(object, "wait_ns", worst->wait_ns);
	set_task(object, &worst->task);
	set_frame(object, rec_stack_caller(worst->stack));
	set_stack(writer, object, "stack", worst->stack);
	set_cause(writer, json_set_object(object, "cause"), &worst->cause, worst->wait_ns);
}

static void set_other(struct writer *writer, struct json_object *object,
		      const struct rec_other *other)
{
	json_set_string(object, "kind", rec_other_kind_name(other->kind));
	json_set_string(object, "comm", other->comm);
	set_frame(object, &other->where);
	set_stack(writer, object, "stack", other->stack);
	json_set_number(object, "wait_ns", other->wait_ns);
}

static void set_program(struct json_object *object, const struct rec_program *program)
{
	json_set_string(object, "name", program->name);
	json_set_number(object, "id", program->id);
	json_set_string(object, "tag", program->tag);
	json_set_string(object, "type", program->type);
	json_set_number(object, "xlated_bytes", program->xlated_bytes);
	json_set_number(object, "jited_bytes", program->jited_bytes);
	set_known(object, "verified_instructions", program->verified_instructions);
	json_set_number_if(object, "run_count", program->has_stats, program->run_count);
	json_set_number_if(object, "run_time_ns", program->has_stats, program->run_time_ns);
	json_set_number(object, "recursion_misses", program->recursion_misses);
}

static void set_fraction(struct json_object *object, const char *key, bool known, double value)
{
	_free_ char *digits = xasprintf("%.6f", value);

	json_object_object_add(object, key, known ? json_object_new_double_s(value, digits) : NULL);
}

static void set_cost(struct json_object *document, const struct recording *recording)
{
	const struct rec_cost *cost = &recording->cost;
	struct json_object *object;

	if (!cost->known)
		return;
	object = json_set_object(document, "cost");
	json_set_number(object, "cpu_ns", cost->cpu_ns);
	set_fraction(object, "share", recording_cpu_ns(recording) > 0,
		     recording_cpu_share(recording, cost->cpu_ns));
	json_set_number(object, "counting_ns", cost->counting_ns);
	json_set_number(object, "stacks_ns", cost->stacks_ns);
	set_fraction(object, "budget", cost->budget_ppm, cost->budget_ppm / 1e6);
}

static void set_header(struct json_object *document, const struct recording *recording)
{
	struct json_object *array, *object;

	json_set_string(document, "format", RECORDING_FORMAT);
	json_set_number(document, "version", RECORDING_VERSION);
	set_origin(document, &recording->origin);
	set_words(document, "types", &recording->types);
	set_words(document, "types_not_seen", &recording->unseen_types);
	object = json_set_object(document, "sources");
	array_for_each(source, &recording->sources)
		json_set_string(object, source->type, source->source);
	set_known(document, "timeline_step_ns", recording->timeline_step_ns);
	array = json_set_array(document, "parts");
	array_for_each(part, &recording->parts)
		set_origin(json_push_object(array), part);
	array = json_set_array(document, "filters");
	array_for_each(filter, &recording->filters) {
		object = json_push_object(array);
		json_set_string(object, "name", filter->name);
		json_set_string(object, "value", filter->value);
	}
	object = json_set_object(document, "total");
	set_waits(object, &recording->total);
	json_set_number(object, "named_wait_ns", recording->named_ns);
	json_set_number(object, "explained_wait_ns", recording->explained_ns);
	json_set_number_if(object, "other_wait_ns", recording->tasks_sampled,
			   recording_other_ns(recording));
	json_set_number(object, "lost", recording->lost);
	set_cost(document, recording);
}

static void set_warnings(struct json_object *document, const struct recording *recording)
{
	struct json_object *losses = json_set_array(document, "losses");
	struct json_object *unseen = json_set_array(document, "not_seen");
	struct json_object *notes = json_set_array(document, "notes");

	array_for_each(loss, &recording->losses) {
		struct json_object *object = json_push_object(losses);

		json_set_string(object, "kind", loss->kind);
		json_set_number(object, "count", loss->count);
		json_set_string(object, "what", loss->what);
		json_set_string(object, "cure", loss->hint);
	}
	array_for_each(note, &recording->notes)
		json_object_array_add(note->kind == REC_NOTE_UNSEEN ? unseen : notes,
				      json_string(note->text));
}

void format_json(const struct recording *recording, struct text *out)
{
	struct writer writer = {
		recording, json_object_new_array(), {}, timeline_steps(recording)
	};
	_json_ struct json_object *document = json_object_new_object();
	struct json_object *array;

	set_header(document, recording);
	array = json_set_array(document, "deadlocks");
	array_for_each(cycle, &recording->deadlocks)
		set_chain(&writer, json_push_object(array), "tasks", cycle);
	array = json_set_array(document, "stuck");
	array_for_each(stuck, &recording->stuck)
		set_stuck(&writer, json_push_object(array), stuck);
	array = json_set_array(document, "locks");
	array_for_each(lock, &recording->locks)
		set_lock(&writer, json_push_object(array), *lock);
	array = json_set_array(document, "worst");
	array_for_each(worst, &recording->worst)
		set_worst(&writer, json_push_object(array), worst);
	array = json_set_array(document, "other_waits");
	array_for_each(other, &recording->other_waits)
		set_other(&writer, json_push_object(array), *other);
	set_tasks(document, &recording->tasks, &recording->cgroups);
	array = json_set_array(document, "probes");
	array_for_each(probe, &recording->probes)
		set_probe(json_push_object(array), *probe);
	set_warnings(document, recording);
	array = json_set_array(json_set_object(document, "bpf"), "programs");
	array_for_each(program, &recording->programs)
		set_program(json_push_object(array), program);
	json_object_object_add(document, "frames", writer.frames);
	text_add_json(out, document, true);
	text_add(out, "\n");
	map_free_values(&writer.frame_places);
}
