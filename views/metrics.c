#include "views/metrics.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "recording/cost.h"
#include "recording/open_time.h"
#include "util/clock.h"
#include "views/view.h"

/* Powers of four from 2^10 ns (1 us) to 2^34 ns (17 s), on which the measurer's buckets end too. */
#define BOUNDS 13
#define bound_ns(index) (1024ULL << 2 * (index))
#define LOSS_KINDS 32
#define LABEL_BYTES 256
/* How much of a series' claim to its place is left after an interval. */
#define FADING 0.9

/* For a probe, @waits and @buckets are of the calls that were timed. */
struct counts {
	uint64_t waits, wait_ns, spin_ns;
	uint64_t calls, inside_ns, hold_ns, missed;
	uint64_t cause_ns[REC_STATE_COUNT];
	uint64_t buckets[BOUNDS]; /* not cumulative */
};

struct series {
	char *labels;
	struct counts counts;
	double claim;
};

struct series_list {
	ARRAY_OF(struct series);
};

struct family {
	struct series_list named;
	struct series other;
	bool overflowed;
};

struct metrics {
	size_t limit;
	enum group_by by;
	struct family locks, rows, probes, losses;
	struct counts total;
	uint64_t named_ns, measured_ns, stuck, longest_stuck_ns;
	uint64_t cost_ns, sampled_waits;
	uint64_t other_ns[REC_OTHER_KIND_COUNT], deadlocks;
	bool has_cost, has_other, has_causes;
	char *info;
};

static void add_label(struct text *labels, const char *name, const char *value)
{
	_free_ char *cut = xstrndup(value ?: "", LABEL_BYTES), *safe = str_printable(cut);

	text_printf(labels, "%s%s=\"", labels->length ? "," : "", name);
	for (const char *byte = safe; *byte; byte++) {
		if (*byte == '"' || *byte == '\\')
			text_add(labels, "\\");
		text_add_bytes(labels, byte, 1);
	}
	text_add(labels, "\"");
}

static char *labels_of(const char *name, const char *value, const char *second,
		       const char *second_value)
{
	struct text labels = {};

	add_label(&labels, name, value);
	if (second)
		add_label(&labels, second, second_value);
	return labels.data;
}

struct metrics *metrics_new(size_t limit, enum group_by by)
{
	struct metrics *metrics = xcalloc(1, sizeof(*metrics));

	metrics->limit = limit;
	metrics->by = by;
	metrics->locks.other.labels = labels_of("lock", "other", "type", "other");
	metrics->rows.other.labels = labels_of(group_by_names[by], "other", NULL, NULL);
	metrics->probes.other.labels = labels_of("event", "other", NULL, NULL);
	metrics->losses.other.labels = labels_of("kind", "other", NULL, NULL);
	return metrics;
}

static void free_family(struct family *family)
{
	array_for_each(series, &family->named)
		free(series->labels);
	array_free(&family->named);
	free(family->other.labels);
}

void metrics_free(struct metrics *metrics)
{
	free_family(&metrics->locks);
	free_family(&metrics->rows);
	free_family(&metrics->probes);
	free_family(&metrics->losses);
	free(metrics->info);
	free(metrics);
}

static struct counts counts_of(const struct stats *waits)
{
	struct counts counts = { .waits = waits->count,
				 .wait_ns = waits->total_ns,
				 .spin_ns = waits->spin_ns };
	uint64_t left = waits->count;

	array_for_each(bucket, &waits->buckets) {
		uint64_t count = MIN(left, bucket->count);
		size_t index = 0;

		while (index < BOUNDS && bucket->high_ns > bound_ns(index))
			index++;
		if (index < BOUNDS)
			counts.buckets[index] += count;
		left -= count;
	}
	return counts;
}

static void count_causes(struct counts *counts, const struct rec_lock *lock)
{
	array_for_each(blame, &lock->causes) {
		uint64_t *sum = &counts->cause_ns[(*blame)->cause.state];

		*sum = add_capped(*sum, (*blame)->wait_ns);
	}
}

static void add_counts(struct counts *into, const struct counts *from)
{
	into->waits = add_capped(into->waits, from->waits);
	into->wait_ns = add_capped(into->wait_ns, from->wait_ns);
	into->spin_ns = add_capped(into->spin_ns, from->spin_ns);
	into->calls = add_capped(into->calls, from->calls);
	into->inside_ns = add_capped(into->inside_ns, from->inside_ns);
	into->hold_ns = add_capped(into->hold_ns, from->hold_ns);
	into->missed = add_capped(into->missed, from->missed);
	for (size_t i = 0; i < REC_STATE_COUNT; i++)
		into->cause_ns[i] = add_capped(into->cause_ns[i], from->cause_ns[i]);
	for (size_t i = 0; i < BOUNDS; i++)
		into->buckets[i] = add_capped(into->buckets[i], from->buckets[i]);
}

/* One interval's figures, summed by their labels. Takes @labels. */
static void offer(struct map *batch, char *labels, struct counts counts)
{
	struct counts **sum = (struct counts **)map_slot_string(batch, labels);

	*sum = *sum ?: xcalloc(1, sizeof(**sum));
	add_counts(*sum, &counts);
	free(labels);
}

static double claim_of(const struct counts *counts)
{
	return (double)counts->wait_ns + (double)counts->calls;
}

/* A newcomer takes a free place, or that of a series which has long been much quieter. */
static struct series *admit(struct family *family, size_t limit, const struct map_entry *newcomer)
{
	struct series *weakest = family->named.items;

	if (!limit || family->named.count < limit)
		return array_push(&family->named,
				  (struct series){ .labels = xstrdup(newcomer->key) });
	array_for_each(series, &family->named)
		if (series->claim < weakest->claim)
			weakest = series;
	if (claim_of(newcomer->value) <= 2 * weakest->claim)
		return &family->other;
	free(weakest->labels);
	*weakest = (struct series){ .labels = xstrdup(newcomer->key) };
	return weakest;
}

/* Empties @batch. */
static void absorb(struct family *family, size_t limit, struct map *batch)
{
	array_for_each(series, &family->named) {
		struct map_entry *entry = map_find(batch, series->labels, strlen(series->labels));

		series->claim *= FADING;
		if (!entry)
			continue;
		add_counts(&series->counts, entry->value);
		series->claim += claim_of(entry->value);
		free(take(entry->value));
	}
	map_for_each(entry, batch) {
		struct series *series;

		if (!entry->value)
			continue;
		series = str_equal(entry->key, family->other.labels) ? &family->other
								     : admit(family, limit, entry);
		add_counts(&series->counts, entry->value);
		series->claim += claim_of(entry->value);
		family->overflowed |= series == &family->other;
	}
	map_free_values(batch);
}

static void add_rows(struct metrics *metrics, const struct recording *interval)
{
	struct counts unlisted = counts_of(&interval->unlisted);
	_rows_ struct rows rows = {};
	struct map batch = {};

	array_for_each(lock, &interval->locks) {
		_free_ char *name = lock_lasting_name(*lock);
		struct counts counts = counts_of(&(*lock)->waits);

		count_causes(&counts, *lock);
		count_causes(&metrics->total, *lock);
		offer(&batch, labels_of("lock", name, "type", (*lock)->id.type), counts);
	}
	unlisted.cause_ns[REC_UNKNOWN] = unlisted.wait_ns;
	metrics->total.cause_ns[REC_UNKNOWN] =
		add_capped(metrics->total.cause_ns[REC_UNKNOWN], unlisted.wait_ns);
	if (interval->unlisted.count)
		offer(&batch, xstrdup(metrics->locks.other.labels), unlisted);
	absorb(&metrics->locks, metrics->limit, &batch);
	if (metrics->by == GROUP_BY_LOCK || metrics->by == GROUP_BY_PROBE)
		return;
	rows_collect(&rows, interval, NULL, rows_key(metrics->by, false));
	array_for_each(row, &rows) {
		_free_ char *name = row_lasting_name(row);

		offer(&batch, labels_of(group_by_names[metrics->by], name, NULL, NULL),
		      counts_of(&row->waits));
	}
	absorb(&metrics->rows, metrics->limit, &batch);
}

static void add_stalls(struct metrics *metrics, const struct recording *interval)
{
	metrics->has_other |= interval->tasks_sampled;
	metrics->has_causes |=
		interval->tasks_sampled || interval->explained_ns || interval->deadlocks.count;
	for (size_t kind = 0; kind < REC_OTHER_KIND_COUNT; kind++)
		metrics->other_ns[kind] =
			add_capped(metrics->other_ns[kind], interval->other_ns[kind]);
	metrics->deadlocks = interval->deadlocks.count;
	metrics->stuck = metrics->longest_stuck_ns = 0;
	array_for_each(stuck, &interval->stuck) {
		if (rec_stuck_is_standby(stuck))
			continue;
		metrics->stuck += stuck->wait_ns >= NS_PER_S;
		metrics->longest_stuck_ns = MAX(metrics->longest_stuck_ns, stuck->wait_ns);
	}
}

void metrics_add(struct metrics *metrics, const struct recording *interval)
{
	struct counts total = counts_of(&interval->total);
	struct map batch = {};

	add_counts(&metrics->total, &total);
	metrics->named_ns = add_capped(metrics->named_ns, interval->named_ns);
	metrics->measured_ns = add_capped(metrics->measured_ns, interval->origin.duration_ns);
	metrics->has_cost |= interval->cost.known;
	metrics->cost_ns = add_capped(metrics->cost_ns, interval->cost.cpu_ns);
	metrics->sampled_waits =
		add_capped(metrics->sampled_waits, recording_sampled_waits(interval));
	add_rows(metrics, interval);
	array_for_each(entry, &interval->probes) {
		const struct rec_probe *probe = *entry;
		struct counts counts = counts_of(&probe->inside);

		counts.wait_ns = probe->waits.total_ns;
		counts.calls = probe->calls;
		counts.missed = probe->missed;
		counts.inside_ns = probe->inside.total_ns;
		counts.hold_ns = probe->hold.total_ns;
		offer(&batch,
		      labels_of("event", probe->event, probe->place ? "site" : NULL, probe->place),
		      counts);
	}
	absorb(&metrics->probes, metrics->limit, &batch);
	array_for_each(loss, &interval->losses)
		offer(&batch, labels_of("kind", loss->kind, NULL, NULL),
		      (struct counts){ .missed = loss->count });
	absorb(&metrics->losses, LOSS_KINDS, &batch);
	metrics->total.missed = add_capped(metrics->total.missed, interval->lost);
	add_stalls(metrics, interval);
	free(metrics->info);
	metrics->info = labels_of("version", interval->origin.tool_version, "source",
				  interval->origin.source);
}

#define FIELD(member) offsetof(struct counts, member)

static void add_header(struct text *out, const char *name, const char *type, const char *help)
{
	text_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* The name says whether the value is a time. */
static void add_sample(struct text *out, const char *name, const char *labels, uint64_t value)
{
	text_printf(out, labels ? "%s{%s} " : "%s ", name, labels);
	if (str_ends(name, "_seconds_total") || str_ends(name, "_seconds") ||
	    str_ends(name, "_sum"))
		text_printf(out, "%llu.%09llu\n", value / NS_PER_S, value % NS_PER_S);
	else
		text_printf(out, "%" PRIu64 "\n", value);
}

static void add_single(struct text *out, const char *name, uint64_t value, const char *help)
{
	add_header(out, name, str_ends(name, "_total") ? "counter" : "gauge", help);
	add_sample(out, name, NULL, value);
}

static const struct series *series_at(const struct family *family, size_t index)
{
	if (index < family->named.count)
		return &family->named.items[index];
	return index == family->named.count && family->overflowed ? &family->other : NULL;
}

static uint64_t field_of(const struct series *series, size_t field)
{
	uint64_t value;

	memcpy(&value, (const char *)&series->counts + field, sizeof(value));
	return value;
}

static void add_counter(struct text *out, const struct family *family, const char *name,
			size_t field, const char *help)
{
	const struct series *series;

	for (size_t i = 0; (series = series_at(family, i)); i++) {
		if (!i)
			add_header(out, name, "counter", help);
		add_sample(out, name, series->labels, field_of(series, field));
	}
}

static void add_histogram(struct text *out, const char *name, const struct series *series,
			  uint64_t sum_ns)
{
	_free_ char *sum = xasprintf("%s_sum", name), *count = xasprintf("%s_count", name);
	uint64_t below = 0;

	for (size_t bound = 0; bound < BOUNDS; bound++) {
		below = add_capped(below, series->counts.buckets[bound]);
		text_printf(out, "%s_bucket{%s,le=\"%.12g\"} %" PRIu64 "\n", name, series->labels,
			    (double)bound_ns(bound) / 1e9, below);
	}
	text_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, series->labels,
		    series->counts.waits);
	add_sample(out, sum, series->labels, sum_ns);
	add_sample(out, count, series->labels, series->counts.waits);
}

static void add_histograms(struct text *out, const struct family *family, const char *name,
			   size_t sum_field, const char *help)
{
	const struct series *series;
	size_t shown = 0;

	for (size_t i = 0; (series = series_at(family, i)); i++) {
		if (!series->counts.waits)
			continue;
		if (!shown++)
			add_header(out, name, "histogram", help);
		add_histogram(out, name, series, field_of(series, sum_field));
	}
}

static void add_probe_counters(struct text *out, const struct family *probes)
{
	add_counter(out, probes, "lprobe_probe_calls_total", FIELD(calls),
		    "Calls of a probed function, or acquisitions at a lock site.");
	add_counter(out, probes, "lprobe_probe_inside_seconds_total", FIELD(inside_ns),
		    "Time inside a probed function.");
	add_histograms(out, probes, "lprobe_probe_duration_seconds", FIELD(inside_ns),
		       "How long each call of a probed function took.");
	add_counter(out, probes, "lprobe_probe_wait_seconds_total", FIELD(wait_ns),
		    "Time waited for locks beneath a probe, or at a lock site.");
	add_counter(out, probes, "lprobe_probe_hold_seconds_total", FIELD(hold_ns),
		    "Time that the locks taken at a lock site were held.");
	add_counter(out, probes, "lprobe_probe_missed_total", FIELD(missed),
		    "Hits of a probe that could not be measured.");
}

#define CAUSES "lprobe_cause_seconds_total"
#define LOCK_CAUSES "lprobe_lock_cause_seconds_total"
#define ELSEWHERE "lprobe_blocked_elsewhere_seconds_total"

/* A lock has a series only for the states that its holders have been found in. */
static void add_causes(struct text *out, const char *name, const char *lock,
		       const struct counts *counts)
{
	for (enum rec_state state = 0; state < REC_STATE_COUNT; state++) {
		_text_ struct text labels = {};

		text_add(&labels, lock ?: "");
		add_label(&labels, "state", rec_state_name(state));
		if (!lock || counts->cause_ns[state])
			add_sample(out, name, labels.data, counts->cause_ns[state]);
	}
}

static void add_elsewhere(struct text *out, const struct metrics *metrics)
{
	add_header(out, ELSEWHERE, "counter", "Time blocked on anything but a lock, from samples.");
	for (enum rec_other_kind kind = 0; kind < REC_OTHER_KIND_COUNT; kind++) {
		_free_ char *labels = labels_of("kind", rec_other_kind_name(kind), NULL, NULL);

		add_sample(out, ELSEWHERE, labels, metrics->other_ns[kind]);
	}
}

static void add_sampled(struct text *out, const struct metrics *metrics)
{
	const struct series *series;

	add_single(out, "lprobe_deadlocks", metrics->deadlocks,
		   "Cycles of tasks that waited for one another in the last interval.");
	add_header(out, CAUSES, "counter",
		   "Time waited for any lock, by what its holder was doing.");
	add_causes(out, CAUSES, NULL, &metrics->total);
	for (size_t i = 0; (series = series_at(&metrics->locks, i)); i++) {
		if (!i)
			add_header(out, LOCK_CAUSES, "counter",
				   "Time waited for a lock, by what its holder was doing.");
		add_causes(out, LOCK_CAUSES, series->labels, &series->counts);
	}
}

void metrics_render(const struct metrics *metrics, struct text *out)
{
	_free_ char *waits = xasprintf("lprobe_%s_waits_total", group_by_names[metrics->by]);
	_free_ char *time = xasprintf("lprobe_%s_wait_seconds_total", group_by_names[metrics->by]);

	add_header(out, "lprobe_info", "gauge", "The version of lprobe, and its source of waits.");
	add_sample(out, "lprobe_info", metrics->info, 1);
	add_single(out, "lprobe_measured_seconds_total", metrics->measured_ns, "Time measured.");
	add_single(out, "lprobe_waits_total", metrics->total.waits, "Waits for any lock.");
	add_single(out, "lprobe_wait_seconds_total", metrics->total.wait_ns,
		   "Time waited for any lock.");
	add_single(out, "lprobe_spin_seconds_total", metrics->total.spin_ns,
		   "The part of the time waited that was spent on a CPU.");
	add_single(out, "lprobe_named_wait_seconds_total", metrics->named_ns,
		   "The part of the time waited that was for locks with a name.");
	add_single(out, "lprobe_lost_total", metrics->total.missed, "Waits or details dropped.");
	add_counter(out, &metrics->losses, "lprobe_losses_total", FIELD(missed),
		    "Waits or details dropped, by kind.");
	if (metrics->has_cost) {
		add_single(out, "lprobe_cost_seconds_total", metrics->cost_ns,
			   "CPU time that measuring took.");
		add_single(out, "lprobe_sampled_waits_total", metrics->sampled_waits,
			   "Waits whose caller is an estimate.");
	}
	add_single(out, "lprobe_stuck_tasks", metrics->stuck,
		   "Tasks that have now been waiting for a lock for a second or more.");
	add_single(out, "lprobe_longest_open_wait_seconds", metrics->longest_stuck_ns,
		   "The age of the oldest wait that has not ended.");
	add_counter(out, &metrics->locks, "lprobe_lock_waits_total", FIELD(waits),
		    "Waits for a lock.");
	add_counter(out, &metrics->locks, "lprobe_lock_wait_seconds_total", FIELD(wait_ns),
		    "Time waited for a lock.");
	add_counter(out, &metrics->locks, "lprobe_lock_spin_seconds_total", FIELD(spin_ns),
		    "The part of the time waited for a lock that was spent on a CPU.");
	add_histograms(out, &metrics->locks, "lprobe_lock_wait_duration_seconds", FIELD(wait_ns),
		       "How long each wait for a lock took.");
	if (metrics->has_other)
		add_elsewhere(out, metrics);
	if (metrics->has_causes)
		add_sampled(out, metrics);
	if (metrics->by != GROUP_BY_CAUSE && metrics->by != GROUP_BY_OTHER)
		add_counter(out, &metrics->rows, waits, FIELD(waits), "Waits for any lock.");
	add_counter(out, &metrics->rows, time, FIELD(wait_ns),
		    metrics->by == GROUP_BY_OTHER ? "Time blocked on anything but a lock."
						  : "Time waited for any lock.");
	add_probe_counters(out, &metrics->probes);
}

void format_prometheus(const struct recording *recording, const struct view *view, struct text *out)
{
	_cleanup_(metrics_freep) struct metrics *metrics = metrics_new(view->limit, view->by);

	metrics_add(metrics, recording);
	metrics_render(metrics, out);
}
