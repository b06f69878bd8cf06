/* The kernel's waits, from the contention tracepoints; and where their holders release. */
#include <string.h>

#include "bpf/attach.h"
#include "measure/source.h"
#include "util/file.h"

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

static bool is_virtual_machine(void)
{
	_fclose_ FILE *cpus = fopen("/proc/cpuinfo", "re");
	_free_ char *line = NULL;
	size_t size = 0;

	while (cpus && getline(&line, &size, cpus) > 0)
		if (str_starts(line, "flags"))
			return strstr(line, " hypervisor");
	return false;
}

/* A guest without paravirtual spinlocks spins in virt_spin_lock(), which has no tracepoint. */
static bool spins_unseen(struct session *session)
{
	const struct ksym *key = kallsyms_unique(kernel_kallsyms(session_kernel(session)), NULL,
						 "virt_spin_lock_key");
	int enabled = 0;

	return key &&
	       aggregator_read_kernel(session->aggregator, key->address.value, &enabled,
				      sizeof(enabled)) &&
	       enabled && is_virtual_machine();
}

/* A paravirtual spinlock has no first waiter that spins by itself. */
static bool has_paravirtual_spinlocks(struct session *session)
{
	const struct ksym *table =
		kallsyms_unique(kernel_kallsyms(session_kernel(session)), NULL, "pv_lock_hash");
	uint64_t address = 0;

	return table &&
	       aggregator_read_kernel(session->aggregator, table->address.value, &address,
				      sizeof(address)) &&
	       address;
}

static void record_waits(struct session *session, _unused_ void *state,
			 _unused_ const struct snapshot *snapshot, struct recording *recording)
{
	struct bpf_prog_info info;

	for (enum wait_type type = 0; type < WAIT_TYPE_COUNT; type++)
		if (wait_type_has(type, TRAIT_KERNEL_LOCK))
			recording_add_type(recording, wait_type_name(type));
	if (spins_unseen(session))
		recording_add_note(recording, REC_NOTE_UNSEEN,
				   "spinlocks, since this virtual machine has no paravirtual ones");
	else if (!has_paravirtual_spinlocks(session))
		recording_add_note(recording, REC_NOTE_UNSEEN, "the first waiter of a spinlock");
	if (!kernel_is_realtime(session_kernel(session)))
		recording_add_note(recording, REC_NOTE_UNSEEN, "a writer's spinning on an rwsem");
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
