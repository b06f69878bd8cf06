/*
 * The kernel's waits, from kprobes: on the hooks of locks/hooks.c and, where the lock tracepoints
 * do not serve, on the slow paths of the locks that they would report.
 */
#include <errno.h>

#include "measure/slow_probes.h"
#include "measure/spinlock_kind.h"
#include "util/clock.h"
#include "util/format.h"
#include "util/log.h"

static const char *const file_lock_tracepoints[] = { "flock_lock_inode", "posix_lock_inode" };

struct slow_source {
	bool alone;	       /* no lock tracepoints are used, so it must not fail */
	struct error *refusal; /* why no kprobe can be used */
	struct slow_probes probes;
	wait_mask seen, unseen;
	struct strings notes;
	struct map load_ids; /* of the hooks' modules, by name, as they were last hooked */
	uint32_t epoch;
};

static wait_mask wanted_types(struct session *session)
{
	return aggregator_settings(session->aggregator)->types;
}

static _printf_(4, 5) void cannot_see(struct session *session, struct slow_source *source,
				      wait_mask types, const char *format, ...)
{
	_free_ char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	source->unseen |= types & wanted_types(session);
	strings_add_once(&session->unseen, text);
}

/* Returns the last failure, if any. */
static struct error *place_paths(struct session *session, struct slow_source *source,
				 struct slow_scan *scan, const struct lock_function *path)
{
	_cleanup_(slow_functions_free) struct slow_function_list functions = {};
	struct slow_path meaning = { path->type, path->mode,
				     path->flags & READER_ARGUMENT ? OBJECT_READER_IN_SECOND
								   : OBJECT_FIRST_ARGUMENT,
				     0 };
	struct error *last = NULL;

	slow_scan_path(scan, path, &functions);
	array_for_each(function, &functions) {
		struct error *err = slow_probes_place(session, &source->probes, function, meaning);

		if (!err) {
			source->seen |= WAIT_BIT(path->type);
			continue;
		}
		cannot_see(session, source, WAIT_BIT(path->type),
			   "%s waits in %s, which cannot be probed", wait_type_name(path->type),
			   function->name);
		log_debug("%s: %s", function->name, err->message);
		error_free(last);
		last = error_wrap(err, "%s", function->name);
	}
	return last;
}

static struct error *place_all_paths(struct session *session, struct slow_source *source,
				     struct slow_scan *scan)
{
	_cleanup_(error_freep) struct error *last = NULL;

	for (const struct lock_function *path = kernel_lock_functions; path->pattern; path++) {
		struct error *err = path->action == LOCK_SLOW_PATH
					    ? place_paths(session, source, scan, path)
					    : NULL;

		if (err) {
			error_free(last);
			last = err;
		}
	}
	if (!source->seen)
		return take(last) ?: error_new(ERROR_UNSUPPORTED, "this kernel names none of them");
	return NULL;
}

static bool wants_hook(struct session *session, const struct slow_source *source,
		       const struct hook *hook)
{
	if (!(hook_types(hook) & wanted_types(session)))
		return false;
	if (hook->need == NEEDED_FOR_RWSEM_SPINNING)
		return !source->alone && !kernel_is_realtime(session_kernel(session));
	if (hook->need == NEEDED_FOR_GUEST_SPINLOCKS)
		return !source->alone && spinlock_kind(session) == SPINLOCKS_VIRTUAL;
	return true;
}

static bool has_file_lock_tracepoints(struct session *session)
{
	return session_has_tracepoint(session, file_lock_tracepoints[0]) &&
	       session_has_tracepoint(session, file_lock_tracepoints[1]);
}

static struct error *place_hook(struct session *session, struct slow_source *source,
				struct slow_scan *scan, const struct hook *hook)
{
	_cleanup_(slow_functions_free) struct slow_function_list functions = {};
	const struct wait_functions *known = &session->skeleton->bss->wait_functions;
	struct slow_path meaning = { hook->type, mode_with_part(hook->mode, hook->part),
				     hook->object, hook->flags };

	if (hook->object == OBJECT_FILE_LOCK && !has_file_lock_tracepoints(session))
		return error_failed("this kernel lacks their tracepoints");
	if (hook->object == OBJECT_ENTRY_ON_STACK && !(known->wake_page && known->wake_bit))
		return error_failed("this kernel does not name the functions that wake them");
	slow_scan_hook(scan, hook, &functions);
	if (!functions.count)
		return error_failed("this kernel has no %s to probe", hook->function);
	array_for_each(function, &functions) {
		struct error *err = slow_probes_place(session, &source->probes, function, meaning);

		if (err)
			return error_wrap(err, "cannot probe %s", function->name);
	}
	return NULL;
}

static bool is_built_in(struct kernel *kernel, const char *module)
{
	for (const struct hook *hook = hooks; hook->function; hook++)
		if (str_equal(hook->module, module) &&
		    kallsyms_unique(kernel_kallsyms(kernel), NULL, hook->function))
			return true;
	return false;
}

static bool is_hook_of(const struct hook *hook, struct module *module)
{
	if (module_name(module))
		return str_equal(hook->module, module_name(module));
	return !hook->module || is_built_in(module_kernel(module), hook->module);
}

static void place_hooks(struct session *session, struct slow_source *source, struct slow_scan *scan)
{
	for (const struct hook *hook = hooks; hook->function; hook++) {
		_cleanup_(error_freep) struct error *err = NULL;

		if (!is_hook_of(hook, scan->module) || !wants_hook(session, source, hook))
			continue;
		err = place_hook(session, source, scan, hook);
		if (err)
			cannot_see(session, source, hook_types(hook), "%s: %s", hook->waits,
				   err->message);
		else
			source->seen |= hook_types(hook);
	}
}

/* Places the hooks of the modules that were loaded since the last call, and adds their @names. */
static void place_in_new_modules(struct session *session, struct slow_source *source,
				 struct strings *names)
{
	for (const struct hook *hook = hooks; hook->function; hook++) {
		struct module *module =
			hook->module ? kernel_module(session_kernel(session), hook->module) : NULL;
		_strings_ struct strings ends = {};
		_cleanup_(slow_scan_free) struct slow_scan scan = slow_scan_new(module, &ends);
		void **hooked, *load_id;

		if (!module || !wants_hook(session, source, hook))
			continue;
		hooked = map_slot_string(&source->load_ids, hook->module);
		load_id = (void *)(uintptr_t)(module_load_id(module) + 1);
		if (*hooked == load_id)
			continue;
		*hooked = load_id;
		error_ignore(slow_probes_list_ends(session, &ends));
		place_hooks(session, source, &scan);
		strings_add(names, hook->module);
	}
}

static uint64_t address_of(struct kernel *kernel, const char *function)
{
	const struct ksym *symbol = kallsyms_unique(kernel_kallsyms(kernel), NULL, function);

	return symbol ? symbol->address.value : 0;
}

static struct error *place_all(struct session *session, struct slow_source *source)
{
	struct kernel *kernel = session_kernel(session);
	_strings_ struct strings ends = {}, modules = {};
	_cleanup_(slow_scan_free) struct slow_scan scan =
		slow_scan_new(kernel_module(kernel, NULL), &ends);

	if (kernel_kallsyms(kernel)->hidden)
		return error_hint(error_new(ERROR_UNSUPPORTED, "the kernel's addresses are hidden"),
				  "run: sysctl kernel.kptr_restrict=1");
	session->skeleton->bss->wait_functions = (struct wait_functions){
		address_of(kernel, "wake_page_function"),
		address_of(kernel, "wake_bit_function"),
		address_of(kernel, "end_buffer_read_sync"),
	};
	TRY(slow_probes_list_ends(session, &ends));
	if (source->alone)
		TRY(place_all_paths(session, source, &scan));
	place_hooks(session, source, &scan);
	place_in_new_modules(session, source, &modules);
	/* With no file system that has a journal, nobody waits for one. */
	if (!(source->unseen & WAIT_BIT(WAIT_JOURNAL)))
		source->seen |= WAIT_BIT(WAIT_JOURNAL) & wanted_types(session);
	return NULL;
}

/* Takes @err over. Only a source that is alone fails: else the run goes on without the hooks. */
static struct error *give_up(struct session *session, struct slow_source *source, struct error *err)
{
	wait_mask hooked = WAIT_TYPES_WITH(TRAIT_HOOKED) & wanted_types(session);
	_strings_ struct strings names = {};
	_free_ char *list = NULL;

	if (!err)
		return NULL;
	if (source->alone)
		return error_wrap(err, "%scannot probe the locks' slow paths",
				  session->options->source == SESSION_SOURCE_AUTO
					  ? "this kernel has no lock tracepoints, and lprobe "
					  : "");
	source->refusal = err;
	source->seen = 0;
	for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++)
		if (hooked & WAIT_BIT(type))
			strings_add(&names, wait_type_name(type));
	list = strings_join(&names, ", ");
	if (hooked)
		cannot_see(session, source, hooked, "%s waits, which need kprobes (%s)", list,
			   err->message);
	for (const struct hook *hook = hooks; hook->function; hook++)
		if (!wait_type_has(hook->type, TRAIT_HOOKED) && wants_hook(session, source, hook))
			cannot_see(session, source, hook_types(hook), "%s", hook->waits);
	return NULL;
}

static struct error *check_kprobes(struct session *session)
{
	struct temp_probes *temp_probes;

	if (session->options->source == SESSION_SOURCE_TRACEPOINT)
		return error_failed("--source tracepoint uses none");
	TRY(session_temp_probes(session, &temp_probes));
	return dynamic_check(session->tracefs, KPROBE);
}

static struct error *prepare(struct session *session, void **state)
{
	struct slow_source *source;
	wait_mask types = 0;

	for (const struct hook *hook = hooks; hook->function; hook++)
		types |= hook_types(hook) & wanted_types(session);
	if (session->wait_source ? !types : session->options->source == SESSION_SOURCE_TRACEPOINT)
		return NULL;
	*state = source = xcalloc(1, sizeof(*source));
	source->alone = !session->wait_source;
	source->refusal = check_kprobes(session);
	if (source->refusal)
		return source->alone ? give_up(session, source, take(source->refusal)) : NULL;
	slow_probes_prepare(session);
	if (types & WAIT_BIT(WAIT_FILE_LOCK))
		use_program(session->skeleton->progs.lp_file_locked);
	if (arch_running()->kernel.inlines_spinlocks)
		use_program(session->skeleton->progs.lp_file_signalled);
	aggregator_settings(session->aggregator)->takes_turns = !source->alone;
	session->wait_source = session->wait_source ?: "kprobe";
	return NULL;
}

static struct error *plan(struct session *session, void *state)
{
	struct slow_source *source = state;

	return give_up(session, source, take(source->refusal) ?: place_all(session, source));
}

static struct error *arm(struct session *session, struct slow_source *source)
{
	for (size_t i = 0;
	     source->seen & WAIT_BIT(WAIT_FILE_LOCK) && i < ARRAY_SIZE(file_lock_tracepoints);
	     i++) {
		struct bpf_link *link = bpf_program__attach_raw_tracepoint(
			session->skeleton->progs.lp_file_locked, file_lock_tracepoints[i]);

		if (!link)
			return error_errno(errno, "cannot attach to %s", file_lock_tracepoints[i]);
		session_keep_link(session, link);
	}
	if (source->probes.needs_signals)
		TRY(session_attach(session, session->skeleton->progs.lp_file_signalled));
	return slow_probes_arm(session, &source->probes);
}

static struct error *attach(struct session *session, void *state)
{
	struct slow_source *source = state;

	return source->refusal ? NULL : give_up(session, source, arm(session, source));
}

static void tick(struct session *session, void *state)
{
	uint32_t epoch = aggregator_memory(session->aggregator)->globals->epoch;
	_cleanup_(error_freep) struct error *err = NULL;
	_strings_ struct strings modules = {};
	struct slow_source *source = state;

	if (source->refusal || source->epoch == epoch)
		return;
	source->epoch = epoch;
	session_follow_modules(session);
	place_in_new_modules(session, source, &modules);
	err = slow_probes_arm(session, &source->probes);
	array_for_each(module, &modules) {
		_free_ char *note = xasprintf(
			"%s was loaded during the run. Its journal waits count from %s on.",
			*module, format_time(clock_now_ns() - session->start_ns).text);

		if (err)
			cannot_see(session, source, WAIT_BIT(WAIT_JOURNAL),
				   "journal waits in %s: %s", *module, err->message);
		else
			strings_add(&source->notes, note);
	}
}

static void detach(struct session *session, void *state)
{
	struct slow_source *source = state;

	if (session->stop_ns)
		slow_probes_count_misses(session, &source->probes);
	slow_probes_disarm(&source->probes);
}

static void record_types(struct session *session, const struct slow_source *source,
			 struct recording *recording)
{
	for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++) {
		const char *name = wait_type_name(type);

		if (source->unseen & WAIT_BIT(type))
			recording_add_unseen_type(recording, name);
		if (!(source->seen & WAIT_BIT(type)) || (wait_type_has(type, TRAIT_HOOKED) &&
							 !(wanted_types(session) & WAIT_BIT(type))))
			continue;
		recording_add_type(recording, name);
		/* To the other types the hooks only add what their tracepoints miss. */
		if (source->alone || wait_type_has(type, TRAIT_HOOKED | TRAIT_SPINS))
			recording_add_source(recording, name, "kprobe");
	}
}

static void record(struct session *session, void *state, _unused_ const struct snapshot *snapshot,
		   struct recording *recording)
{
	struct slow_source *source = state;

	if (!session->stop_ns)
		slow_probes_count_misses(session, &source->probes);
	record_types(session, source, recording);
	array_for_each(note, &source->notes)
		recording_add_note(recording, REC_NOTE_PLAIN, *note);
	if (source->alone && kernel_is_realtime(session_kernel(session)))
		recording_add_note(recording, REC_NOTE_UNSEEN,
				   "a writer's wait for readers to leave");
	if (source->alone)
		recording_add_note(
			recording, REC_NOTE_PLAIN,
			"With kprobes, spinning on a lock that can sleep counts as sleeping.");
	recording_add_loss(recording,
			   (struct rec_loss){ "begins",
					      "waits began while another probe or BPF program ran",
					      NULL, source->probes.missed });
}

static void free_source(void *state)
{
	struct slow_source *source = state;

	error_free(source->refusal);
	slow_probes_free(&source->probes);
	strings_free(&source->notes);
	map_free(&source->load_ids);
	free(source);
}

const struct source_ops slow_path_source = {
	.prepare = prepare,
	.plan = plan,
	.attach = attach,
	.tick = tick,
	.detach = detach,
	.record = record,
	.free = free_source,
};
