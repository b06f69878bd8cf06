#include "measure/unread_futexes.h"

#include <inttypes.h>

#include "util/log.h"

/* The programs' names follow. */
static const char *const descriptions[UNREAD_KIND_COUNT] = {
	[UNREAD_OUTSIDE] = "the locks of programs outside this pid namespace:",
	[UNREAD_32_BIT] = "the locks of 32-bit programs:",
	[UNREAD_WAITV] = "waits through futex_waitv in",
	[UNREAD_WAIT_CALL] = "waits through the futex_wait system call in",
	[UNREAD_IO_URING] = "futex waits through io_uring in",
};

void unread_futexes_prepare(struct session *session)
{
	use_program(session->skeleton->progs.lp_futex_32_bit);
	use_program(session->skeleton->progs.lp_futex_waitv);
	use_program(session->skeleton->progs.lp_futex_wait);
	use_program(session->skeleton->progs.lp_futex_uring);
}

static void watch(struct session *session, struct unread_futexes *unread, const char *prefix,
		  const char *name, const struct bpf_program *program)
{
	_free_ char *function = xasprintf("%s%s", prefix, name);
	struct bpf_link *link;

	if (!kallsyms_unique(kernel_kallsyms(session_kernel(session)), NULL, function))
		return;
	link = bpf_program__attach_kprobe(program, false, function);
	if (link)
		session_keep_link(session, link);
	else
		strings_add_once(&unread->unwatched, function);
}

void unread_futexes_attach(struct session *session, struct unread_futexes *unread)
{
	const struct arch_kernel *arch = &arch_running()->kernel;
	const struct lprobe *skeleton = session->skeleton;

	watch(session, unread, arch->compat_syscall_prefix, "futex_time32",
	      skeleton->progs.lp_futex_32_bit);
	watch(session, unread, arch->compat_syscall_prefix, "futex",
	      skeleton->progs.lp_futex_32_bit);
	watch(session, unread, "", "futex_wait_multiple", skeleton->progs.lp_futex_waitv);
	watch(session, unread, arch->syscall_prefix, "futex_wait", skeleton->progs.lp_futex_wait);
	watch(session, unread, "", "io_futex_wait", skeleton->progs.lp_futex_uring);
}

/* One more than is shown says that there are others. */
static void add_name(struct strings *names, const char *name)
{
	if (names->count <= UNREAD_NAMES)
		strings_add_once(names, name);
}

void unread_futexes_add(struct unread_futexes *unread, const struct user_stack *stack,
			const char comm[COMM_SIZE])
{
	_free_ char *program = xstrndup(comm, COMM_SIZE);
	const struct object *object = NULL;
	_text_ struct text frames = {};

	array_for_each(frame, &stack->frames) {
		if (!object || object_is_runtime(object))
			object = frame->place.object ?: object;
		if (frame->place.object)
			text_printf(&frames, " %s+0x%" PRIx64,
				    image_name(frame->place.object->image),
				    site_link(frame->place.site).value);
	}
	log_debug("a futex wait of unknown purpose in %s, at%s", program, text_string(&frames));
	if (object_c_library(stack->frames.items[0].place.object) == LIBRARY_MUSL)
		add_name(&unread->musl_programs, program);
	else
		add_name(&unread->files, object && !object_is_runtime(object)
						 ? image_name(object->image)
						 : program);
}

static void note_names(struct recording *recording, const char *description,
		       const struct strings *names)
{
	_text_ struct text note = {};

	text_add(&note, description);
	for (size_t i = 0; i < names->count; i++)
		if (i < UNREAD_NAMES)
			text_printf(&note, "%s %s", i ? "," : "", names->items[i]);
		else
			text_add(&note, " and others");
	if (names->count)
		recording_add_note(recording, REC_NOTE_UNSEEN, note.data);
}

void unread_futexes_record(struct session *session, const struct unread_futexes *unread,
			   struct recording *recording)
{
	const struct unread_waits *waits = session->skeleton->bss->unread_waits;

	note_names(recording, "futex waits of unknown purpose in", &unread->files);
	note_names(recording, "the locks of programs that use musl:", &unread->musl_programs);
	note_names(recording, "any futex waits through", &unread->unwatched);
	for (enum unread_kind kind = 0; kind < UNREAD_KIND_COUNT; kind++) {
		_strings_ struct strings names = {};

		for (size_t i = 0; i < UNREAD_NAMES && waits[kind].names[i].words[0]; i++)
			array_push(&names, xstrndup(waits[kind].names[i].comm, COMM_SIZE));
		if (waits[kind].more)
			strings_add(&names, "");
		note_names(recording, descriptions[kind], &names);
	}
}

void unread_futexes_free(struct unread_futexes *unread)
{
	strings_free(&unread->files);
	strings_free(&unread->musl_programs);
	strings_free(&unread->unwatched);
}
