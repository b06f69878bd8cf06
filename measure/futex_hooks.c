#include "measure/futex_hooks.h"

#include <unistd.h>

#include "bpf/attach.h"
#include "bpf/fexit.h"
#include "bpf/managed.h"

#define THREADS_PER_SCALE 8192

/* The programs' names follow. */
static const char *const descriptions[UNREAD_KIND_COUNT] = {
	[UNREAD_OUTSIDE] = "the locks of programs outside this pid namespace:",
	[UNREAD_32_BIT_CALLS] = "some futex waits of 32-bit programs:",
	[UNREAD_IO_URING] = "futex waits through io_uring in",
};

void futex_hooks_prepare(struct session *session)
{
	const struct lprobe *skeleton = session->skeleton;

	use_program(skeleton->progs.lp_futex_enter);
	use_program(skeleton->progs.lp_futex_exit);
	use_program(skeleton->progs.lp_futex_exit_32);
	use_program(skeleton->progs.lp_futex_unread_32);
	use_program(skeleton->progs.lp_futex_uring);
	use_map(skeleton->maps.futex_requests, 0);
	use_map(skeleton->maps.futex_threads, THREADS_PER_SCALE * session->map_scale);
	use_map(skeleton->maps.lock_aliases, 0);
	use_map(skeleton->maps.stack_owners, 0);
	use_map(skeleton->maps.managed_runtimes, MANAGED_PROCESSES);
	skeleton->rodata->watches_futexes = true;
}

static bool kernel_has(struct session *session, const char *function)
{
	return kallsyms_unique(kernel_kallsyms(session_kernel(session)), NULL, function);
}

static void keep(struct session *session, struct futex_hooks *hooks, const char *function,
		 struct bpf_link *link)
{
	if (link)
		session_keep_link(session, link);
	else
		strings_add_once(&hooks->unwatched, function);
}

static void watch(struct session *session, struct futex_hooks *hooks, const char *prefix,
		  const char *name, const struct bpf_program *program)
{
	_free_ char *function = xasprintf("%s%s", prefix, name);

	if (kernel_has(session, function))
		keep(session, hooks, function,
		     bpf_program__attach_kprobe(program, false, function));
}

/* A wait's begin is watched only if its end is. */
static void watch_call(struct session *session, struct futex_hooks *hooks, const char *name)
{
	const char *prefix = arch_running()->kernel.syscall_prefix;
	_free_ char *function = xasprintf("%s%s", prefix, name);
	_free_ char *exit = xasprintf("sys_exit_%s", name);
	struct bpf_link *link;

	if (!kernel_has(session, function))
		return;
	link = bpf_program__attach_tracepoint(session->skeleton->progs.lp_futex_exit, "syscalls",
					      exit);
	keep(session, hooks, function, link);
	if (link)
		watch(session, hooks, prefix, name, session->skeleton->progs.lp_futex_enter);
}

static void watch_32_bit_call(struct session *session, struct futex_hooks *hooks, const char *name)
{
	const char *prefix = arch_running()->kernel.compat_syscall_prefix;
	const struct lprobe *skeleton = session->skeleton;
	_free_ char *function = xasprintf("%s%s", prefix, name);
	struct fexit_target target = { kernel_btf(session_kernel(session)), NULL, function };
	struct program_copy exit = { .program = skeleton->progs.lp_futex_exit_32 };
	bool has_end;
	int link;

	if (!kernel_has(session, function))
		return;
	has_end = !error_ignore(fexit_attach(session->aggregator, exit, target, &link));
	if (has_end)
		array_push(&hooks->exits, link);
	watch(session, hooks, prefix, name,
	      has_end ? skeleton->progs.lp_futex_enter : skeleton->progs.lp_futex_unread_32);
}

/* Where most of them come to a 64-bit program's functions, lp_futex_enter tells them apart. */
static void watch_32_bit_calls(struct session *session, struct futex_hooks *hooks)
{
	const struct arch_kernel *arch = &arch_running()->kernel;
	const struct bpf_program *unread = session->skeleton->progs.lp_futex_unread_32;

	if (!arch->compat_syscall_prefix) {
		watch(session, hooks, arch->syscall_prefix, "futex_time32", unread);
		return;
	}
	watch_32_bit_call(session, hooks, "futex_time32");
	watch_32_bit_call(session, hooks, "futex");
	watch(session, hooks, arch->compat_syscall_prefix, "futex_waitv", unread);
	watch(session, hooks, arch->compat_syscall_prefix, "futex_wait", unread);
}

struct error *futex_hooks_attach(struct session *session, struct futex_hooks *hooks)
{
	const struct arch_kernel *arch = &arch_running()->kernel;
	const struct lprobe *skeleton = session->skeleton;
	struct error *err = session_attach(session, skeleton->progs.lp_futex_exit)
				    ?: session_attach(session, skeleton->progs.lp_futex_enter);

	if (err)
		return error_hint(
			err,
			"--user needs tracefs, and a kernel with CONFIG_KPROBE_EVENTS and CONFIG_FTRACE_SYSCALLS");
	watch_call(session, hooks, "futex_waitv");
	watch_call(session, hooks, "futex_wait");
	watch(session, hooks, arch->syscall_prefix, "futex_wake", skeleton->progs.lp_futex_enter);
	watch_32_bit_calls(session, hooks);
	watch(session, hooks, "", "io_futex_wait", skeleton->progs.lp_futex_uring);
	return NULL;
}

void futex_hooks_detach(struct futex_hooks *hooks)
{
	array_for_each(link, &hooks->exits)
		close(*link);
	hooks->exits.count = 0;
}

void note_unseen_in(struct recording *recording, const char *description,
		    const struct strings *names)
{
	_text_ struct text note = {};

	text_add(&note, description);
	for (size_t i = 0; i < names->count && i < UNREAD_NAMES; i++)
		text_printf(&note, "%s %s", i ? "," : "", names->items[i]);
	if (names->count > UNREAD_NAMES)
		text_add(&note, " and others");
	if (names->count)
		recording_add_note(recording, REC_NOTE_UNSEEN, note.data);
}

static uint64_t runs_missed(const struct bpf_program *program)
{
	struct bpf_prog_info info;

	return program_info(bpf_program__fd(program), &info) ? info.recursion_misses : 0;
}

void futex_hooks_record(struct session *session, const struct futex_hooks *hooks,
			struct recording *recording)
{
	const struct unread_waits *waits = session->skeleton->bss->unread_waits;

	note_unseen_in(recording, "any futex waits through", &hooks->unwatched);
	for (enum unread_kind kind = 0; kind < UNREAD_KIND_COUNT; kind++) {
		_strings_ struct strings names = {};

		for (size_t i = 0; i < UNREAD_NAMES && waits[kind].names[i].words[0]; i++)
			array_push(&names, xstrndup(waits[kind].names[i].comm, COMM_SIZE));
		if (waits[kind].more)
			strings_add(&names, "");
		note_unseen_in(recording, descriptions[kind], &names);
	}
	recording_add_loss(
		recording,
		(struct rec_loss){ "futex-calls", "futex calls came while other BPF code ran", NULL,
				   runs_missed(session->skeleton->progs.lp_futex_enter) });
}

void futex_hooks_free(struct futex_hooks *hooks)
{
	array_free(&hooks->exits);
	strings_free(&hooks->unwatched);
}
