/*
 * Takes locks in known ways, and times its own holds.
 *
 * Writing "JOB ROUNDS MICROSECONDS" to /proc/holds runs JOB in the writer; with a fourth number,
 * in that many threads at once. Reading gives JSON with each job's acquisitions, hold_ns, max_ns
 * and wait_ns. Writing "reset" zeroes them.
 */
#include <linux/delay.h>
#include <linux/jump_label.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/rtmutex.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#define FIXTURE static noinline __attribute__((noipa))
#define CROWD 200

struct job {
	const char *name;
	void (*run)(struct job *job, unsigned int us);
	atomic64_t acquisitions, hold_ns, wait_ns;
	u64 max_ns;
};

static DEFINE_MUTEX(held_mutex);
static DEFINE_MUTEX(other_mutex);
static DEFINE_MUTEX(crowd_mutex);
static DEFINE_RT_MUTEX(held_rtmutex);
static DECLARE_RWSEM(held_rwsem);
static DEFINE_SPINLOCK(held_spinlock);
static DEFINE_RWLOCK(held_rwlock);
static DEFINE_STATIC_KEY_FALSE(detour);
static atomic_t turn;

/* The caller has the lock. It stays on the CPU, so the hold is no longer than it must be. */
FIXTURE void hold(struct job *job, unsigned int us)
{
	u64 start = ktime_get_ns(), ns;

	while ((ns = ktime_get_ns() - start) < us * NSEC_PER_USEC)
		cpu_relax();
	atomic64_inc(&job->acquisitions);
	atomic64_add(ns, &job->hold_ns);
	job->max_ns = max(job->max_ns, ns);
}

/* Likewise, asleep, so that others come and sleep on the lock too. */
FIXTURE void hold_asleep(struct job *job, unsigned int us)
{
	u64 start = ktime_get_ns();

	usleep_range(us, us + 1);
	atomic64_inc(&job->acquisitions);
	atomic64_add(ktime_get_ns() - start, &job->hold_ns);
}

#define TIMED(job, statement)                                        \
	do {                                                         \
		u64 start = ktime_get_ns();                          \
		statement;                                           \
		atomic64_add(ktime_get_ns() - start, &job->wait_ns); \
	} while (0)

FIXTURE void job_mutex(struct job *job, unsigned int us)
{
	TIMED(job, mutex_lock(&held_mutex));
	hold_asleep(job, us);
	mutex_unlock(&held_mutex);
}

FIXTURE void job_reader(struct job *job, unsigned int us)
{
	TIMED(job, down_read(&held_rwsem));
	hold_asleep(job, us);
	up_read(&held_rwsem);
}

FIXTURE void job_writer(struct job *job, unsigned int us)
{
	TIMED(job, down_write(&held_rwsem));
	hold_asleep(job, us);
	up_write(&held_rwsem);
}

FIXTURE void job_rtmutex(struct job *job, unsigned int us)
{
	TIMED(job, rt_mutex_lock(&held_rtmutex));
	hold_asleep(job, us);
	rt_mutex_unlock(&held_rtmutex);
}

FIXTURE void job_irqsave(struct job *job, unsigned int us)
{
	unsigned long flags;

	TIMED(job, spin_lock_irqsave(&held_spinlock, flags));
	hold(job, us);
	spin_unlock_irqrestore(&held_spinlock, flags);
}

/* Kernels that cannot be preempted compile these three unlocks inline. */
FIXTURE void job_spin(struct job *job, unsigned int us)
{
	spin_lock(&held_spinlock);
	hold(job, us);
	spin_unlock(&held_spinlock);
}

FIXTURE void job_read_lock(struct job *job, unsigned int us)
{
	read_lock(&held_rwlock);
	hold(job, us);
	read_unlock(&held_rwlock);
}

FIXTURE void job_write_lock(struct job *job, unsigned int us)
{
	write_lock(&held_rwlock);
	hold(job, us);
	write_unlock(&held_rwlock);
}

FIXTURE void try_once(struct job *job, unsigned int us)
{
	if (!mutex_trylock(&held_mutex))
		return;
	hold(job, us);
	mutex_unlock(&held_mutex);
}

/* Two of its three tries fail. */
FIXTURE void job_try(struct job *job, unsigned int us)
{
	try_once(job, us);
	mutex_lock(&held_mutex);
	try_once(job, us);
	try_once(job, us);
	mutex_unlock(&held_mutex);
}

FIXTURE void attempt_once(struct job *job, unsigned int us)
{
	if (mutex_lock_interruptible(&held_mutex))
		return;
	hold(job, us);
	mutex_unlock(&held_mutex);
}

/* One of its two attempts is interrupted. */
FIXTURE void job_attempt(struct job *job, unsigned int us)
{
	attempt_once(job, us);
	mutex_lock(&held_mutex);
	set_thread_flag(TIF_SIGPENDING);
	/* Or it would spin for as long as the owner, which is itself, runs. */
	set_thread_flag(TIF_NEED_RESCHED);
	attempt_once(job, us);
	clear_thread_flag(TIF_SIGPENDING);
	mutex_unlock(&held_mutex);
}

/* These two end by jumping to the lock function. */
FIXTURE void take_tail(struct mutex *lock)
{
	mutex_lock(lock);
}

FIXTURE void drop_tail(struct mutex *lock)
{
	mutex_unlock(lock);
}

FIXTURE void job_tail(struct job *job, unsigned int us)
{
	take_tail(&other_mutex);
	hold(job, us);
	drop_tail(&other_mutex);
}

static void (*volatile unlock_by_pointer)(struct mutex *lock) = mutex_unlock;

FIXTURE void job_hidden(struct job *job, unsigned int us)
{
	mutex_lock(&other_mutex);
	hold(job, us);
	unlock_by_pointer(&other_mutex);
}

/* Every other call takes no lock, and joins the rest at the instruction after the lock call. */
FIXTURE void job_sometimes(struct job *job, unsigned int us)
{
	bool locks = atomic_inc_return(&turn) & 1;

	if (locks)
		mutex_lock(&held_mutex);
	asm volatile("" : "+r"(locks));
	if (!locks)
		return;
	hold(job, us);
	mutex_unlock(&held_mutex);
}

/* A jump label follows the lock call. */
FIXTURE void take_labelled(struct job *job, unsigned int us)
{
	mutex_lock(&held_mutex);
	if (static_branch_unlikely(&detour))
		atomic_add(2, &turn);
	hold(job, us);
	mutex_unlock(&held_mutex);
}

FIXTURE void job_label(struct job *job, unsigned int us)
{
	take_labelled(job, us);
	static_branch_enable(&detour);
	take_labelled(job, us);
	static_branch_disable(&detour);
}

FIXTURE __attribute__((cold)) void rarely(void)
{
	barrier();
}

FIXTURE void job_cold(struct job *job, unsigned int us)
{
	if (us) {
		rarely();
		mutex_lock(&held_mutex);
		hold(job, us);
		mutex_unlock(&held_mutex);
	}
	atomic_add(2, &turn);
}

static __always_inline void inlined_locker(struct job *job, unsigned int us)
{
	down_write(&held_rwsem);
	hold(job, us);
	up_write(&held_rwsem);
}

FIXTURE void job_inlined(struct job *job, unsigned int us)
{
	mutex_lock(&other_mutex);
	inlined_locker(job, us);
	inlined_locker(job, us);
	mutex_unlock(&other_mutex);
}

FIXTURE void job_busy(struct job *job, unsigned int us)
{
	spin_lock_bh(&held_spinlock);
	atomic64_inc(&job->acquisitions);
	spin_unlock_bh(&held_spinlock);
}

struct worker {
	struct job *job;
	unsigned int rounds, us;
	struct task_struct *task;
	struct completion done;
};

static int work(void *argument)
{
	struct worker *worker = argument;
	unsigned int i;

	for (i = 0; i < worker->rounds; i++) {
		worker->job->run(worker->job, worker->us);
		cond_resched();
	}
	complete(&worker->done);
	return 0;
}

static unsigned int start_workers(struct worker *workers, unsigned int count, struct worker order)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		workers[i] = order;
		init_completion(&workers[i].done);
		workers[i].task = kthread_create(work, &workers[i], "%s", order.job->name);
		if (IS_ERR(workers[i].task))
			break;
		get_task_struct(workers[i].task);
		set_cpus_allowed_ptr(workers[i].task,
				     cpumask_of(cpumask_local_spread(i, NUMA_NO_NODE)));
		wake_up_process(workers[i].task);
	}
	return i;
}

static void join_workers(struct worker *workers, unsigned int count)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		wait_for_completion(&workers[i].done);
		kthread_stop(workers[i].task);
		put_task_struct(workers[i].task);
	}
	kvfree(workers);
}

FIXTURE void join_crowd(struct job *job, unsigned int us)
{
	TIMED(job, mutex_lock(&crowd_mutex));
	atomic64_inc(&job->acquisitions);
	mutex_unlock(&crowd_mutex);
}

static unsigned int count_sleepers(void)
{
	struct task_struct *task;
	unsigned int count = 0;

	rcu_read_lock();
	for_each_process(task) count +=
		!strcmp(task->comm, "sleeper") && task_state_to_char(task) == 'D';
	rcu_read_unlock();
	return count;
}

/* Keeps the mutex until CROWD threads are asleep on it. */
FIXTURE void job_crowd(struct job *job, unsigned int us)
{
	static struct job sleeper = { "sleeper", join_crowd };
	struct worker *workers = kvcalloc(CROWD, sizeof(*workers), GFP_KERNEL);
	unsigned int count;

	if (!workers)
		return;
	mutex_lock(&crowd_mutex);
	count = start_workers(workers, CROWD, (struct worker){ &sleeper, 1 });
	do
		msleep(50);
	while (count_sleepers() < count);
	mutex_unlock(&crowd_mutex);
	join_workers(workers, count);
}

#define JOB(job)                               \
	{                                      \
		.name = #job, .run = job_##job \
	}

static struct job jobs[] = {
	JOB(mutex),	JOB(reader),	 JOB(writer), JOB(rtmutex), JOB(irqsave), JOB(spin),
	JOB(read_lock), JOB(write_lock), JOB(try),    JOB(attempt), JOB(tail),	  JOB(hidden),
	JOB(sometimes), JOB(label),	 JOB(cold),   JOB(inlined), JOB(busy),	  JOB(crowd),
};

static ssize_t holds_write(struct file *file, const char __user *from, size_t size,
			   loff_t *position)
{
	char line[64] = {}, name[32] = {};
	struct worker order = {}, *workers;
	unsigned int threads = 0;
	struct job *job;

	if (size >= sizeof(line) || copy_from_user(line, from, size))
		return -EINVAL;
	sscanf(line, "%31s %u %u %u", name, &order.rounds, &order.us, &threads);
	for (job = jobs; job < jobs + ARRAY_SIZE(jobs); job++) {
		if (!strcmp(name, "reset"))
			*job = (struct job){ job->name, job->run };
		else if (!strcmp(name, job->name))
			order.job = job;
	}
	if (!order.job)
		return strcmp(name, "reset") ? -EINVAL : size;
	if (!threads) {
		init_completion(&order.done);
		work(&order);
		return size;
	}
	workers = kvcalloc(threads, sizeof(*workers), GFP_KERNEL);
	if (!workers)
		return -ENOMEM;
	join_workers(workers, start_workers(workers, threads, order));
	return size;
}

static int holds_show(struct seq_file *file, void *unused)
{
	const struct job *job;

	for (job = jobs; job < jobs + ARRAY_SIZE(jobs); job++)
		seq_printf(file,
			   "%s\"%s\": {\"acquisitions\": %lld, \"hold_ns\": %lld, "
			   "\"max_ns\": %llu, \"wait_ns\": %lld}",
			   job > jobs ? ",\n" : "{", job->name, atomic64_read(&job->acquisitions),
			   atomic64_read(&job->hold_ns), job->max_ns, atomic64_read(&job->wait_ns));
	seq_puts(file, "}\n");
	return 0;
}

static int holds_open(struct inode *inode, struct file *file)
{
	return single_open(file, holds_show, NULL);
}

static const struct proc_ops holds_ops = {
	.proc_open = holds_open,
	.proc_read = seq_read,
	.proc_write = holds_write,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

static int __init holds_init(void)
{
	return proc_create("holds", 0600, NULL, &holds_ops) ? 0 : -ENOMEM;
}

static void __exit holds_exit(void)
{
	remove_proc_entry("holds", NULL);
}

module_init(holds_init);
module_exit(holds_exit);
MODULE_DESCRIPTION("Known lock holds, for lprobe's tests");
MODULE_LICENSE("Dual MIT/GPL");
