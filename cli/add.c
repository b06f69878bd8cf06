/* lprobe add */
#include <unistd.h>

#include "cli/add_locks.h"
#include "cli/output.h"
#include "cli/planning.h"
#include "cli/spec_file.h"
#include "cli/target.h"
#include "probe/apply.h"
#include "util/interrupt.h"

static const struct option_info add_options[] = {
	{ "dry-run", 'n', NULL, "print the plan and change nothing" },
	{ "force", 'f', NULL, "if the event's name is taken, number it: NAME_1" },
	{ "from", 0, "FILE", "read SPECs from FILE, one a line; - is standard input" },
	{},
};

static void print_probe(const struct probe *probe, bool dry_run)
{
	_free_ char *place = probe_place_text(probe), *source = probe_source_text(probe);
	_free_ char *definition = probe_definition(probe);
	_text_ struct text line = {};

	text_printf(&line, "  %s", place);
	if (probe->section)
		text_printf(&line, "  %s", probe->section);
	if (source)
		text_printf(&line, "  %s", source);
	output_line("%s%s", line.data, probe->inlined ? "  inlined" : "");
	if (dry_run)
		output_line("    %s", definition ?: "by its address, once that kernel runs");
}

static void print_plan(const struct plan *plan, bool dry_run)
{
	size_t printed_set = 0;

	array_for_each(event, &plan->events) {
		const struct probe *first = event->probes.items;
		bool is_new = event->added ||
			      array_any(probe, &event->probes, probe->state == PROBE_PLANNED);

		if (!event->probes.count || event->request == printed_set)
			continue;
		if (first->set) {
			print_lock_set(plan, event, dry_run);
			printed_set = event->request;
			continue;
		}
		output_line("%s %s/%s, %zu place%s:",
			    !is_new   ? "Already there:"
			    : dry_run ? "Would add"
				      : "Added",
			    first->group, first->event, event->probes.count,
			    plural(event->probes.count));
		array_for_each(probe, &event->probes)
			print_probe(probe, dry_run);
		if (first->saves_arguments)
			output_line(
				"  The kernel cannot save its parameters: only lprobe's trace and count see them.");
	}
}

static void print_result(const struct args *args, const struct plan *plan)
{
	bool dry_run = args_flag(args, "dry-run"), json = args_flag(args, "json");
	_json_ struct json_object *document = json ? plan_to_json(plan) : NULL;

	if (json)
		output_json(document);
	else
		print_plan(plan, dry_run);
	plan_print_notes(plan, !json);
	if (!dry_run && !json)
		output_line("%s nothing until you run `lprobe contention` or `lprobe trace`.",
			    plan->events.count > 1 ? "They count" : "It counts");
}

struct adding {
	struct plan plan;
	struct tracefs *tracefs;
	bool dry_run;
	ARRAY(struct target *) targets; /* open until the probes are placed */
};

static void adding_free(struct adding *adding)
{
	plan_free(&adding->plan);
	array_for_each(target, &adding->targets)
		target_free(*target);
	array_free(&adding->targets);
	tracefs_close(adding->tracefs);
}

static struct error *plan_batch(struct adding *adding, const struct args *args)
{
	_cleanup_(specs_free) struct spec_list specs = {};
	struct target *target;

	if (!args_flag(args, "locks"))
		TRY(specs_parse(&args->words, &specs));
	if (!adding->dry_run && !adding->tracefs)
		TRY(tracefs_open(&adding->tracefs));
	if (!adding->dry_run)
		TRY(dynamic_check(adding->tracefs, probe_kind_from_args(args)));
	TRY(target_from_args(args, adding->dry_run ? NEED_PLAN : NEED_RUNNING, &target));
	array_push(&adding->targets, target);
	if (args_flag(args, "locks"))
		return plan_locks(&adding->plan, args, target, &args->words);
	return plan_specs(&adding->plan, args, target, &specs);
}

static struct error *plan_file(struct adding *adding, const struct args *args, const char *path)
{
	_cleanup_(spec_file_free) struct spec_file file = {};

	TRY(spec_file_read(path, args, &file));
	array_for_each(batch, &file.batches) {
		struct error *err = plan_batch(adding, batch);

		if (err)
			return error_wrap(err, "%s", path);
	}
	return NULL;
}

/* A plan for another machine's file has nothing to do with this machine's probes. */
static struct error *finish_dry_run(struct adding *adding, bool force)
{
	if (array_any(target, &adding->targets, !(*target)->elsewhere) && !geteuid())
		error_ignore(tracefs_open(&adding->tracefs));
	return plan_dry_run(&adding->plan, adding->tracefs, force);
}

/* While probes are being placed, a signal rolls back, and is a failure like any other. */
static struct error *place(struct adding *adding, bool force)
{
	struct error *err;

	interrupt_defer();
	err = plan_apply(&adding->plan, adding->tracefs, force);
	interrupt_take();
	if (!err)
		interrupt_allow();
	return err;
}

static struct error *run_add(const struct args *args)
{
	_cleanup_(adding_free) struct adding adding = { .dry_run = args_flag(args, "dry-run") };
	const char *from = args_value(args, "from");
	bool whole_module = !from && args_flag(args, "locks") && args_value(args, "module");
	bool force = args_flag(args, "force");

	if (from)
		TRY(plan_file(&adding, args, from));
	else if (!whole_module)
		TRY(args_expect_words(args, 1, SIZE_MAX, "SPEC"));
	if (args->words.count || whole_module)
		TRY(plan_batch(&adding, args));
	TRY(adding.dry_run ? finish_dry_run(&adding, force) : place(&adding, force));
	print_result(args, &adding.plan);
	return NULL;
}

COMMAND(add) = {
	.name = "add",
	.rank = 10,
	.summary = "Place probes by function, line or offset",
	.usage = "[OPTION...] SPEC...",
	.description =
		"Places a probe on every compiled copy of each SPEC, or none at all. A probe\n"
		"stays until it is deleted, and costs nothing until something reads it.\n"
		"\n"
		"SPEC  [[GROUP/]EVENT=]FUNC[@FILE][:LINE|+OFFSET|%return] [ARG...]\n"
		"      FILE:LINE [ARG...], a glob for FUNC, or %PROVIDER:MARKER\n"
		"ARG   [NAME=]var, a->b.c[2], $params, $vars, $retval or %reg, with :TYPE\n"
		"Quote a SPEC together with its arguments.",
	.examples = "lprobe add -m nf_conntrack nf_ct_resolve_clash\n"
		    "lprobe add 'vfs_read count file->f_inode->i_ino'\n"
		    "lprobe add 'vfs_read%return $retval' fs/namei.c:4521\n"
		    "lprobe add -m nf_conntrack --locks\n"
		    "lprobe add -n -k vmlinux 'tcp_send*'",
	.options = { add_options, locks_options, plan_options, target_options, search_options },
	.run = run_add,
};
