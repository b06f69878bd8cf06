/* RFC 4180: one header and one line for each row of the view. Unknown is an empty field. */
#include "views/csv.h"

#include <inttypes.h>
#include <string.h>

#include "recording/timeline.h"
#include "views/view.h"

void csv_add_text(struct text *out, const char *value)
{
	_free_ char *safe = str_printable(value ?: "");
	const char *start = safe + strspn(safe, " ");
	/* A spreadsheet would run these as formulas, quoted or not. */
	bool formula = *start && strchr("=+-@", *start);
	bool quoted = formula || strpbrk(safe, ",;\"");

	text_add(out, formula ? "\"'" : quoted ? "\"" : "");
	for (const char *byte = safe; *byte; byte++) {
		text_add_bytes(out, byte, 1);
		if (*byte == '"')
			text_add(out, "\"");
	}
	text_add(out, quoted ? "\"," : ",");
}

void csv_add_number(struct text *out, bool known, uint64_t value)
{
	if (known)
		text_printf(out, "%" PRIu64, value);
	text_add(out, ",");
}

void csv_end_line(struct text *out)
{
	out->data[out->length - 1] = '\n';
}

static void add_known(struct text *out, uint64_t value)
{
	csv_add_number(out, value, value);
}

static void add_spread(struct text *out, const struct stats *stats)
{
	add_known(out, stats->max_ns);
	add_known(out, stats_percentile(stats, 50));
	add_known(out, stats_percentile(stats, 99));
}

static void add_waits(struct text *out, const struct stats *waits)
{
	csv_add_number(out, true, waits->count);
	csv_add_number(out, true, waits->total_ns);
	csv_add_number(out, true, waits->spin_ns);
	add_spread(out, waits);
}

static void add_frame(struct text *out, const struct rec_frame *frame)
{
	csv_add_text(out, frame->function);
	csv_add_text(out, frame->file);
	add_known(out, frame->line);
}

static void add_task(struct text *out, const struct rec_task *task)
{
	csv_add_text(out, task->comm);
	csv_add_number(out, rec_task_is_known(task), task->pid);
	csv_add_number(out, rec_task_is_known(task), task->tid);
}

static void add_stack(struct text *out, const struct rec_stack *stack)
{
	_text_ struct text frames = {};

	for (size_t i = 0; stack && i < stack->count; i++)
		text_printf(&frames, "%s%s", i ? " < " : "",
			    stack->frames[i].function ?: "unknown");
	csv_add_text(out, frames.data);
}

static void add_lock(struct text *out, const struct recording *recording, const struct rec_row *row)
{
	_rows_ struct rows callers = {}, holders = {}, objects = {}, causes = {};

	rows_collect(&callers, recording, row->lock, ROWS_BY_CALLER);
	rows_collect(&holders, recording, row->lock, ROWS_BY_HOLDER);
	csv_add_text(out, row->lock->id.name);
	csv_add_text(out, row->lock->id.named_by);
	csv_add_text(out, row->lock->id.type);
	csv_add_text(out, wait_mode_name(row->mode));
	csv_add_text(out, row->lock->id.object);
	add_waits(out, &row->waits);
	csv_add_text(out, callers.count ? rec_stack_caller(callers.items->stack)->function : NULL);
	csv_add_text(out, holders.count ? rec_stack_caller(holders.items->stack)->function : NULL);
	csv_add_text(out, holders.count ? holders.items->task.comm : NULL);
	rows_collect(&objects, recording, row->lock, ROWS_BY_WHAT);
	rows_collect(&causes, recording, row->lock, ROWS_BY_CAUSE);
	csv_add_text(out, objects.count ? objects.items->label : NULL);
	csv_add_text(out, causes.count ? rec_state_name(causes.items->cause->state) : NULL);
	csv_add_text(out, causes.count ? causes.items->task.comm : NULL);
}

static void add_top_lock(struct text *out, const struct rec_row *row)
{
	csv_add_text(out, row->shares.count ? row->shares.items->lock->id.name : NULL);
}

#define CAUSE \
	"state,cause_comm,cause_pid,cause_tid,cause_cgroup,cause_function,cause_file,cause_line,cause_from,cause_lock,through"

static void add_cause(struct text *out, const struct rec_cause *cause, struct rec_place place)
{
	_text_ struct text through = {};

	for (size_t i = 0; i < cause->through.count; i++)
		text_printf(&through, "%s%s on %s", i ? " > " : "",
			    cause->through.links[i].task.comm ?: "unknown",
			    cause->through.links[i].lock ?: "unknown");
	csv_add_text(out, rec_state_name(cause->state));
	add_task(out, &cause->task);
	csv_add_text(out, cause->task.cgroup);
	add_frame(out, place.in ?: rec_stack_caller(NULL));
	csv_add_text(out, place.from ? place.from->function : NULL);
	csv_add_text(out, cause->lock);
	csv_add_text(out, through.data);
}

static void add_other(struct text *out, const struct rec_row *row)
{
	csv_add_text(out, rec_other_kind_name(row->other->kind));
	csv_add_text(out, row->other->comm);
	add_frame(out, row->place.in);
	csv_add_text(out, row->place.from ? row->place.from->function : NULL);
	csv_add_number(out, true, row->waits.total_ns);
}

static void add_worst(struct text *out, const struct recording *recording,
		      const struct rec_worst *worst)
{
	_free_ char *started = timeline_date(recording, worst->start_ns);

	csv_add_text(out, worst->lock);
	csv_add_text(out, worst->type);
	csv_add_text(out, worst->what);
	csv_add_text(out, started);
	text_printf(out, "%" PRId64 ",", worst->start_ns);
	csv_add_number(out, true, worst->wait_ns);
	add_task(out, &worst->task);
	add_frame(out, rec_stack_caller(worst->stack));
	add_cause(out, &worst->cause, stack_place(worst->cause.stack));
}

static void add_group(struct text *out, const struct rec_row *row, const struct view *view)
{
	if (view->by == GROUP_BY_CALLER || view->by == GROUP_BY_HOLDER)
		add_frame(out, rec_stack_caller(row->stack));
	if (view->by == GROUP_BY_CALLER)
		csv_add_text(out, wait_mode_name(row->mode));
	if (view->by == GROUP_BY_HOLDER || view->by == GROUP_BY_TASK)
		add_task(out, &row->task);
	if (view->by == GROUP_BY_HOLDER)
		add_known(out, row->task_count);
	if (view->by == GROUP_BY_CGROUP || view->by == GROUP_BY_WHAT)
		csv_add_text(out, row->label);
	add_waits(out, &row->waits);
	add_top_lock(out, row);
}

static void add_row(struct text *out, const struct recording *recording, const struct rec_row *row,
		    const struct view *view)
{
	if (row->lock) {
		add_lock(out, recording, row);
	} else if (row->worst) {
		add_worst(out, recording, row->worst);
	} else if (row->other) {
		add_other(out, row);
	} else if (row->cause) {
		add_cause(out, row->cause, row->place);
		add_known(out, row->task_count);
		csv_add_number(out, true, row->waits.total_ns);
		add_top_lock(out, row);
	} else {
		add_group(out, row, view);
	}
}

#define WAITS "waits,wait_ns,spin_ns,max_ns,p50_ns,p99_ns"

static void add_probes(struct text *out, const struct recording *recording, const struct view *view)
{
	text_add(out, "event,place,function,file,line,lock,type,calls,missed,time_ns," WAITS
		      ",hold_ns,hold_max_ns,hold_p50_ns,hold_p99_ns,longest_holder,detached,"
		      "time_max_ns,time_p50_ns,time_p99_ns\n");
	for (size_t i = 0; i < rows_shown(recording->probes.count, view->limit); i++) {
		const struct rec_probe *probe = recording->probes.items[i];

		csv_add_text(out, probe->event);
		csv_add_text(out, probe->place);
		add_frame(out, &probe->where);
		csv_add_text(out, probe->lock);
		csv_add_text(out, probe->type);
		csv_add_number(out, true, probe->calls);
		csv_add_number(out, true, probe->missed);
		csv_add_number(out, probe->has_inside, probe->inside.total_ns);
		add_waits(out, &probe->waits);
		csv_add_number(out, probe->has_hold, probe->hold.total_ns);
		add_spread(out, &probe->hold);
		csv_add_text(out, probe->longest_holder.comm);
		csv_add_text(out, probe->detached ? "true" : "false");
		add_spread(out, &probe->inside);
		csv_end_line(out);
	}
}

void format_csv(const struct recording *recording, const struct view *view, struct text *out)
{
	static const char *const headers[] = {
		[GROUP_BY_LOCK] =
			"name,named_by,type,mode,object," WAITS
			",top_caller,top_holder,top_holder_comm,top_what,top_cause_state,top_cause_comm",
		[GROUP_BY_CALLER] = "function,file,line,mode," WAITS ",top_lock",
		[GROUP_BY_HOLDER] = "function,file,line,comm,pid,tid,tasks," WAITS ",top_lock",
		[GROUP_BY_TASK] = "comm,pid,tid," WAITS ",top_lock",
		[GROUP_BY_CGROUP] = "path," WAITS ",top_lock",
		[GROUP_BY_CAUSE] = CAUSE ",tasks,wait_ns,top_lock",
		[GROUP_BY_WHAT] = "what," WAITS ",top_lock",
		[GROUP_BY_OTHER] = "kind,comm,function,file,line,from,wait_ns",
		[GROUP_BY_WORST] =
			"lock,type,what,started,start_ns,wait_ns,comm,pid,tid,function,file,line," CAUSE,
	};
	enum rows_by key = rows_key(view->by, view->stacks);
	bool stacks = key != rows_key(view->by, false) || (view->stacks && key == ROWS_BY_WORST);
	bool holders = view->by == GROUP_BY_HOLDER;
	_rows_ struct rows rows = {};

	if (view->by == GROUP_BY_PROBE) {
		add_probes(out, recording, view);
		return;
	}
	text_printf(out, "%s%s%s\n", headers[view->by], stacks ? ",stack" : "",
		    holders ? ",cgroup" : "");
	rows_collect(&rows, recording, NULL, key);
	rows_sort(&rows, view->sort);
	for (size_t i = 0; i < rows_shown(rows.count, view->limit); i++) {
		add_row(out, recording, &rows.items[i], view);
		if (stacks)
			add_stack(out, rows.items[i].stack);
		if (holders)
			csv_add_text(out, rows.items[i].task.cgroup);
		csv_end_line(out);
	}
}
