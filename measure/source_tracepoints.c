/* The kernel's waits, from the contention tracepoints; and where their holders release. */
#include "bpf/attach.h"
#include "measure/spinlock_kind.h"

static struct error *prepare_waits(struct session *session, void **state)
{
	if (session->options->source == SESSION_SOURCE_KPROBE ||
	    !session_has_tracepoint(session, "contention_begin"))
		return NULL;
	use_program(session->skeleton->progs.lp_wait_begin);
	use_program(session->skeleton->progs.lp_wait_end);
	session->wait_source = "tracepoint";
	*state = session;
	return NULL;
}

static struct error *attach_waits(struct session *session, _unused_ void *state)
{
	TRY(session_attach(session, session->skeleton->progs.lp_wait_end));
	return session_attach(session, session->skeleton->progs.lp_wait_begin);
}

/* What else they miss, the hooks of locks/hooks.c see. */
static struct error *plan_waits(struct session *session, _unused_ void *state)
{
	if (spinlock_kind(session) == SPINLOCKS_QUEUED)
		strings_add(&session->unseen, "the first waiter of a spinlock");
	return NULL;
}

static void record_waits(struct session *session, _unused_ void *state,
			 _unused_ const struct snapshot *snapshot, struct recording *recording)
{
	wait_mask types = WAIT_TYPES_WITH(TRAIT_KERNEL_LOCK);
	struct bpf_prog_info info;

	if (spinlock_kind(session) == SPINLOCKS_VIRTUAL)
		types &= ~WAIT_BIT(WAIT_SPINLOCK);
	for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++) {
		if (!(types & WAIT_BIT(type)))
			continue;
		recording_add_type(recording, wait_type_name(type));
		recording_add_source(recording, wait_type_name(type), "tracepoint");
	}
	if (program_info(bpf_program__fd(session->skeleton->progs.lp_wait_begin), &info))
		recording_add_loss(
			recording,
			(struct rec_loss){
				"begins",
				"waits began in an interrupt while another was being noted", NULL,
				info.recursion_misses });
}

const struct source_ops tracepoint_source = {
	.prepare = prepare_waits,
	.plan = plan_waits,
	.attach = attach_waits,
	.record = record_waits,
};

static struct error *prepare_holders(struct session *session, void **state)
{
	const struct session_options *options = session->options;
	struct settings *settings = aggregator_settings(session->aggregator);

	if (options->no_holders)
		return NULL;
	if (options->spin_holders && !session_has_tracepoint(session, "contended_release"))
		return error_hint(
			error_new(
				ERROR_UNSUPPORTED,
				"--spin-holders needs the lock:contended_release tracepoint of Linux 7.3"),
			"`lprobe add --locks FUNCTION` gives hold times on any kernel");
	settings->holders = true;
	settings->spin_holders = options->spin_holders;
	use_program(session->skeleton->progs.lp_wake);
	if (options->spin_holders)
		use_program(session->skeleton->progs.lp_release);
	*state = session;
	return NULL;
}

static struct error *attach_holders(struct session *session, _unused_ void *state)
{
	TRY(session_attach(session, session->skeleton->progs.lp_wake));
	return session->options->spin_holders
		       ? session_attach(session, session->skeleton->progs.lp_release)
		       : NULL;
}

const struct source_ops holder_source = {
	.prepare = prepare_holders,
	.attach = attach_holders,
};
