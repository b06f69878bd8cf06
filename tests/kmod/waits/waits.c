/*
 * Makes known numbers of calls and waits, and times them itself.
 *
 * Writing "JOB THREADS ROUNDS MICROSECONDS" to /proc/waits runs JOB in that many kernel threads
 * called JOB (with 0, in the writer), and returns when they are done. Reading it gives JSON with
 * each job's calls, wait_ns and inside_ns; writing "reset" zeroes them, and "release" ends the
 * jobs that hold a lock until then.
 */
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/semaphore.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#define FIXTURE static noinline __attribute__((noipa))
#define MANY_LOCKS 8192
#define RECURSION_DEPTH 12

struct job {
	const char *name;
	void (*run)(struct job *job, unsigned int us);
	atomic64_t calls, wait_ns, inside_ns;
};

struct order {
	struct job *job;
	unsigned int rounds, us;
	struct completion start;
	atomic_t absent;
};

struct late_object {
	char before[200];
	struct mutex lock;
	char after[1500];
};

static DEFINE_MUTEX(plain_mutex);
static DEFINE_MUTEX(outer_mutex);
static DEFINE_MUTEX(inner_mutex);
static DEFINE_MUTEX(convoy_mutex);
static DEFINE_MUTEX(stuck_mutex);
static DECLARE_RWSEM(plain_rwsem);
static DECLARE_RWSEM(stuck_rwsem);
static DEFINE_RAW_SPINLOCK(plain_spinlock);
static DEFINE_RWLOCK(plain_rwlock);
static struct semaphore plain_semaphore;
static DECLARE_COMPLETION(released);
static struct mutex *many_locks;
static atomic_t many_turn;
static struct kmem_cache *late_cache;
static struct late_object *late_object;

#define TIMED(job, statement)                                           \
	do {                                                            \
		u64 start_ns = ktime_get_ns();                          \
		statement;                                              \
		atomic64_add(ktime_get_ns() - start_ns, &job->wait_ns); \
	} while (0)

static void doze(unsigned int us)
{
	usleep_range(us, us + 1);
}

static void work(unsigned int us)
{
	u64 end = ktime_get_ns() + us * NSEC_PER_USEC;

	while (ktime_get_ns() < end)
		cpu_relax();
}

FIXTURE void job_mutex(struct job *job, unsigned int us)
{
	TIMED(job, mutex_lock(&plain_mutex));
	doze(us);
	mutex_unlock(&plain_mutex);
}

FIXTURE void job_reader(struct job *job, unsigned int us)
{
	TIMED(job, down_read(&plain_rwsem));
	doze(us);
	up_read(&plain_rwsem);
}

FIXTURE void job_writer(struct job *job, unsigned int us)
{
	TIMED(job, down_write(&plain_rwsem));
	doze(us);
	up_write(&plain_rwsem);
}

FIXTURE void job_semaphore(struct job *job, unsigned int us)
{
	TIMED(job, down(&plain_semaphore));
	doze(us);
	up(&plain_semaphore);
}

FIXTURE void job_spin(struct job *job, unsigned int us)
{
	TIMED(job, raw_spin_lock(&plain_spinlock));
	work(us);
	raw_spin_unlock(&plain_spinlock);
}

FIXTURE void job_rwlock(struct job *job, unsigned int us)
{
	TIMED(job, write_lock(&plain_rwlock));
	work(us);
	write_unlock(&plain_rwlock);
}

FIXTURE void job_inner(struct job *job, unsigned int us)
{
	TIMED(job, mutex_lock(&inner_mutex));
	doze(us);
	mutex_unlock(&inner_mutex);
}

FIXTURE void job_outer(struct job *job, unsigned int us)
{
	TIMED(job, mutex_lock(&outer_mutex));
	job_inner(job - 1, us); /* the table has "inner" before "outer" */
	mutex_unlock(&outer_mutex);
}

FIXTURE void job_sleep(struct job *job, unsigned int us)
{
	doze(us);
}

FIXTURE void recurse(unsigned int depth, unsigned int us)
{
	if (depth)
		recurse(depth - 1, us);
	doze(us);
	barrier();
}

FIXTURE void job_recurse(struct job *job, unsigned int us)
{
	recurse(RECURSION_DEPTH - 1, us);
}

/* These end by jumping to the unlock, so they are not on its stack. */
FIXTURE void hold_long(unsigned int us)
{
	mutex_lock(&convoy_mutex);
	doze(us);
	mutex_unlock(&convoy_mutex);
}

FIXTURE void job_busy(struct job *job, unsigned int us)
{
	mutex_lock(&convoy_mutex);
	work(us);
	mutex_unlock(&convoy_mutex);
}

FIXTURE void job_long(struct job *job, unsigned int us)
{
	hold_long(us);
	doze(100);
}

FIXTURE void job_brief(struct job *job, unsigned int us)
{
	TIMED(job, mutex_lock(&convoy_mutex));
	mutex_unlock(&convoy_mutex);
	doze(us);
}

FIXTURE void job_keep(struct job *job, unsigned int us)
{
	mutex_lock(&stuck_mutex);
	down_write(&stuck_rwsem);
	wait_for_completion(&released);
	up_write(&stuck_rwsem);
	mutex_unlock(&stuck_mutex);
}

FIXTURE void job_stuck(struct job *job, unsigned int us)
{
	TIMED(job, mutex_lock(&stuck_mutex));
	mutex_unlock(&stuck_mutex);
}

FIXTURE void job_stuck_reader(struct job *job, unsigned int us)
{
	TIMED(job, down_read(&stuck_rwsem));
	up_read(&stuck_rwsem);
}

/* Each bit of @way, up to the highest, adds one of two return addresses to the stack. */
FIXTURE void maze(struct job *job, unsigned int us, struct mutex *lock, unsigned int way)
{
	if (way < 2) {
		TIMED(job, mutex_lock(lock));
		doze(us);
		mutex_unlock(lock);
	} else if (way & 1) {
		maze(job, us, lock, way / 2);
		asm volatile("nop");
	} else {
		maze(job, us, lock, way / 2);
		asm volatile("nop; nop");
	}
}

/* Eight calls in a row meet on a lock of their own, and no two come by the same stack. */
FIXTURE void job_many(struct job *job, unsigned int us)
{
	unsigned int turn = atomic_inc_return(&many_turn);

	maze(job, us, &many_locks[turn / 8 % MANY_LOCKS], turn);
}

static void construct_late(void *object)
{
	mutex_init(&((struct late_object *)object)->lock);
}

/* A constructor keeps the cache from being merged with another. */
FIXTURE void job_make(struct job *job, unsigned int us)
{
	struct late_object *earlier[5];
	int i;

	late_cache = kmem_cache_create("waits_late", sizeof(*late_object), 0, SLAB_PANIC,
				       construct_late);
	for (i = 0; i < ARRAY_SIZE(earlier); i++)
		earlier[i] = kmem_cache_alloc(late_cache, GFP_KERNEL | __GFP_NOFAIL);
	late_object = kmem_cache_alloc(late_cache, GFP_KERNEL | __GFP_NOFAIL);
	for (i = 0; i < ARRAY_SIZE(earlier); i++)
		kmem_cache_free(late_cache, earlier[i]);
}

FIXTURE void job_late(struct job *job, unsigned int us)
{
	TIMED(job, mutex_lock(&late_object->lock));
	doze(us);
	mutex_unlock(&late_object->lock);
}

FIXTURE void job_destroy(struct job *job, unsigned int us)
{
	kmem_cache_free(late_cache, late_object);
	kmem_cache_destroy(late_cache);
}

/* It spins for the lock in an interrupt, on each other CPU. */
FIXTURE void interrupt_spin(void *us)
{
	raw_spin_lock(&plain_spinlock);
	work((uintptr_t)us);
	raw_spin_unlock(&plain_spinlock);
}

FIXTURE void job_interrupt(struct job *job, unsigned int us)
{
	on_each_cpu(interrupt_spin, (void *)(uintptr_t)us, true);
}

/* It takes no lock, and gives interrupts something to land on. */
FIXTURE void job_compute(struct job *job, unsigned int us)
{
	work(us);
}

#define JOB(name)                 \
	{                         \
#name, job_##name \
	}

static struct job jobs[] = {
	JOB(mutex), JOB(reader),  JOB(writer),	  JOB(semaphore),    JOB(spin), JOB(rwlock),
	JOB(inner), JOB(outer),	  JOB(sleep),	  JOB(recurse),	     JOB(long), JOB(busy),
	JOB(brief), JOB(keep),	  JOB(stuck),	  JOB(stuck_reader), JOB(many), JOB(make),
	JOB(late),  JOB(destroy), JOB(interrupt), JOB(compute),
};

FIXTURE void run_rounds(const struct order *order)
{
	struct job *job = order->job;
	unsigned int i;

	for (i = 0; i < order->rounds; i++) {
		u64 start_ns = ktime_get_ns();

		job->run(job, order->us);
		atomic64_add(ktime_get_ns() - start_ns, &job->inside_ns);
		atomic64_inc(&job->calls);
		cond_resched();
	}
}

struct worker {
	struct order *order;
	struct task_struct *task;
	struct completion done;
};

static int worker_main(void *argument)
{
	struct worker *worker = argument;

	wait_for_completion(&worker->order->start);
	/* All start together, also when an emulated CPU is slow to wake. */
	atomic_dec(&worker->order->absent);
	while (atomic_read(&worker->order->absent))
		yield();
	run_rounds(worker->order);
	complete(&worker->done);
	return 0;
}

/* The threads are spread over the CPUs, so that spinning ones meet. */
static int run_threads(struct order *order, unsigned int count)
{
	struct worker *workers = kvcalloc(count, sizeof(*workers), GFP_KERNEL);
	unsigned int started, i;

	if (!workers)
		return -ENOMEM;
	init_completion(&order->start);
	for (started = 0; started < count; started++) {
		struct worker *worker = &workers[started];

		worker->order = order;
		init_completion(&worker->done);
		worker->task = kthread_create(worker_main, worker, "%s", order->job->name);
		if (IS_ERR(worker->task))
			break;
		get_task_struct(worker->task);
		if (count > 1)
			set_cpus_allowed_ptr(worker->task, cpumask_of(cpumask_local_spread(
								   started, NUMA_NO_NODE)));
		wake_up_process(worker->task);
	}
	atomic_set(&order->absent, started);
	complete_all(&order->start);
	for (i = 0; i < started; i++) {
		wait_for_completion(&workers[i].done);
		kthread_stop(workers[i].task);
		put_task_struct(workers[i].task);
	}
	kvfree(workers);
	return started == count ? 0 : -ENOMEM;
}

static void reset(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(jobs); i++) {
		atomic64_set(&jobs[i].calls, 0);
		atomic64_set(&jobs[i].wait_ns, 0);
		atomic64_set(&jobs[i].inside_ns, 0);
	}
	reinit_completion(&released);
}

static ssize_t waits_write(struct file *file, const char __user *from, size_t size,
			   loff_t *position)
{
	char line[64] = {}, name[32] = {};
	struct order order = {};
	unsigned int threads = 0;
	int i;

	if (size >= sizeof(line) || copy_from_user(line, from, size))
		return -EINVAL;
	sscanf(line, "%31s %u %u %u", name, &threads, &order.rounds, &order.us);
	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		if (!strcmp(name, jobs[i].name))
			order.job = &jobs[i];
	if (!strcmp(name, "reset"))
		reset();
	else if (!strcmp(name, "release"))
		complete_all(&released);
	else if (!order.job)
		return -EINVAL;
	else if (threads)
		return run_threads(&order, threads) ?: size;
	else
		run_rounds(&order);
	return size;
}

static int waits_show(struct seq_file *file, void *unused)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		seq_printf(file,
			   "%s\"%s\": {\"calls\": %lld, \"wait_ns\": %lld, \"inside_ns\": %lld}",
			   i ? ",\n" : "{", jobs[i].name, atomic64_read(&jobs[i].calls),
			   atomic64_read(&jobs[i].wait_ns), atomic64_read(&jobs[i].inside_ns));
	seq_puts(file, "}\n");
	return 0;
}

static int waits_open(struct inode *inode, struct file *file)
{
	return single_open(file, waits_show, NULL);
}

static const struct proc_ops waits_ops = {
	.proc_open = waits_open,
	.proc_read = seq_read,
	.proc_write = waits_write,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

static int __init waits_init(void)
{
	int i;

	sema_init(&plain_semaphore, 1);
	many_locks = vzalloc(MANY_LOCKS * sizeof(*many_locks));
	if (!many_locks)
		return -ENOMEM;
	for (i = 0; i < MANY_LOCKS; i++)
		mutex_init(&many_locks[i]);
	if (proc_create("waits", 0600, NULL, &waits_ops))
		return 0;
	vfree(many_locks);
	return -ENOMEM;
}

static void __exit waits_exit(void)
{
	remove_proc_entry("waits", NULL);
	vfree(many_locks);
}

module_init(waits_init);
module_exit(waits_exit);
MODULE_DESCRIPTION("Known lock waits, for lprobe's tests");
MODULE_LICENSE("Dual MIT/GPL");
