/* What lprobe itself runs to find the tasks that may hold holder_search.wanted. */
#include "bpf/programs/witnesses.h"
#include "bpf/programs/evidence.h"

/* Returns the task that the lock names, if that still exists. */
__noinline __u64 ask_lock(void)
{
	const struct wanted_lock *wanted = &holder_search.wanted;
	__u64 named = last_taker(wanted->waiter, wanted->lock, wanted->type, wanted->mode);
	const struct percpu_writer *writer = percpu_writer_place(wanted->lock);

	holder_search.gone = (struct known_task){};
	if (wanted->type == WAIT_PERCPU_RWSEM && writer->lock == wanted->lock &&
	    percpu_rwsem_is_blocked(wanted->lock) && !percpu_writer_of(wanted->lock))
		holder_search.gone = writer->known;
	return task_by_tid(globals.self.pid_namespace, task_tid(named)) == named ? named : 0;
}

/* A witness for the task that has a tid; or with 0, and always first, for the lock itself. */
SEC("raw_tp")
int lp_ask(const __u64 *args)
{
	const struct wanted_lock *wanted = &holder_search.wanted;
	__u64 tid = args[0], found;
	__u64 task = tid ? task_by_tid(globals.self.pid_namespace, tid) : ask_lock();

	if (!tid) {
		found = lock_evidence(wait_object(wanted->type, wanted->lock));
		holder_search.offset = found ? evidence_offset(found) : 0;
	}
	witness_examine(&holder_search.witness, task, wanted);
	if (tid)
		return !task;
	witness_await(&holder_search.witness, wanted);
	return 0;
}

/* A witness for each task that something links to the lock. */
SEC("iter/task")
int lp_ask_all(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	__u64 address = read_word((__u64)&task);

	if (!task)
		return 0;
	witness_examine(&holder_search.witness, address, &holder_search.wanted);
	if (holder_search.witness.evidence & (EVIDENCE_POINTS | EVIDENCE_OWNS))
		bpf_seq_write(ctx->meta->seq, &holder_search.witness,
			      sizeof(holder_search.witness));
	return 0;
}
