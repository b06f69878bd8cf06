/*
 * Holds locks for known reasons. Each line that is written to /proc/causes runs in its writer:
 *
 *	share MS US	for MS, holds shared_mutex US at a time: running, asleep and in I/O, as
 *5:3:2 queue MS	for MS, takes shared_mutex and lets it go link FIRST NEXT	takes
 *link_mutexes[FIRST], and once all have theirs, waits for NEXT; or without one, sleeps until "end"
 *	links COUNT	says how many will link
 *	crowd MS	for MS, takes several locks at random, always in one order
 *	block MS	for MS each: sleeps uninterruptibly, waits for I/O, and idles
 *
 * Reading it gives JSON: the waiting for shared_mutex in each of its holder's states, and the time
 * that `block` spent in each of its.
 */
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>

#define FIXTURE static noinline __attribute__((noipa))
#define LINKS 16
#define CROWD_LOCKS 4

enum phase {
	RUNNING,
	SLEEPING,
	IO,
	PHASES
};

static DEFINE_MUTEX(shared_mutex);
static struct mutex link_mutexes[LINKS], crowd_mutexes[CROWD_LOCKS];
static DECLARE_RWSEM(crowd_rwsem);
static atomic_t queued, unlinked;
static atomic64_t waited_ns[PHASES], blocked_ns[PHASES];
static bool ended;

static bool goes_on(u64 end_ns)
{
	return ktime_get_ns() < end_ns && !fatal_signal_pending(current);
}

static __always_inline void nap(u64 ns, unsigned int state, bool io)
{
	ktime_t length = ns;

	current->in_iowait = io;
	set_current_state(state);
	schedule_hrtimeout(&length, HRTIMER_MODE_REL);
	current->in_iowait = false;
}

FIXTURE void hold_running(u64 ns)
{
	u64 end_ns = ktime_get_ns() + ns;

	while (ktime_get_ns() < end_ns)
		ndelay(1000);
}

FIXTURE void hold_sleeping(u64 ns)
{
	nap(ns, TASK_UNINTERRUPTIBLE, false);
}

FIXTURE void hold_in_io(u64 ns)
{
	nap(ns, TASK_UNINTERRUPTIBLE, true);
}

FIXTURE void rest_idly(u64 ns)
{
	nap(ns, TASK_IDLE, false);
}

/* Those who wait at a phase's end have done so through nearly all of it. */
static void time_phase(enum phase phase, void (*run)(u64 ns), u64 ns)
{
	u64 start_ns = ktime_get_ns(), delay_ns = current->sched_info.run_delay;

	run(ns);
	delay_ns = current->sched_info.run_delay - delay_ns;
	atomic64_add((ktime_get_ns() - start_ns - delay_ns) * atomic_read(&queued),
		     &waited_ns[phase]);
}

FIXTURE void share(u64 end_ns, u64 hold_ns)
{
	while (goes_on(end_ns)) {
		mutex_lock(&shared_mutex);
		time_phase(SLEEPING, hold_sleeping, hold_ns * 3 / 10);
		time_phase(RUNNING, hold_running, hold_ns * 5 / 10);
		time_phase(IO, hold_in_io, hold_ns * 2 / 10);
		mutex_unlock(&shared_mutex);
		cond_resched();
	}
}

FIXTURE void queue(u64 end_ns)
{
	while (goes_on(end_ns)) {
		atomic_inc(&queued);
		mutex_lock(&shared_mutex);
		atomic_dec(&queued);
		mutex_unlock(&shared_mutex);
		nap(10 * NSEC_PER_USEC, TASK_IDLE, false);
	}
}

FIXTURE void sleep_at_the_end(void)
{
	while (!READ_ONCE(ended) && !fatal_signal_pending(current))
		nap(100 * NSEC_PER_MSEC, TASK_KILLABLE, false);
}

FIXTURE void link(unsigned int first, unsigned int next)
{
	mutex_lock(&link_mutexes[first]);
	atomic_dec(&unlinked);
	while (atomic_read(&unlinked) > 0 && !fatal_signal_pending(current))
		rest_idly(10 * NSEC_PER_MSEC);
	if (next >= LINKS)
		sleep_at_the_end();
	else if (!mutex_lock_killable(&link_mutexes[next]))
		mutex_unlock(&link_mutexes[next]);
	mutex_unlock(&link_mutexes[first]);
}

FIXTURE void crowd(u64 end_ns)
{
	while (goes_on(end_ns)) {
		u32 dice = get_random_u32();
		bool writes = dice & BIT(8);
		int i;

		for (i = 0; i < CROWD_LOCKS; i++)
			if (dice & BIT(i))
				mutex_lock_nested(&crowd_mutexes[i], i);
		writes ? down_write(&crowd_rwsem) : down_read(&crowd_rwsem);
		if (dice >> 22 == 0)
			hold_sleeping(300 * NSEC_PER_MSEC);
		else if (dice & BIT(9))
			hold_sleeping(50 * NSEC_PER_USEC);
		else
			hold_running(50 * NSEC_PER_USEC);
		writes ? up_write(&crowd_rwsem) : up_read(&crowd_rwsem);
		for (i = 0; i < CROWD_LOCKS; i++)
			if (dice & BIT(i))
				mutex_unlock(&crowd_mutexes[i]);
		cond_resched();
	}
}

FIXTURE void block(u64 ns)
{
	u64 start_ns = ktime_get_ns();

	hold_sleeping(ns);
	atomic64_add(ktime_get_ns() - start_ns, &blocked_ns[SLEEPING]);
	start_ns = ktime_get_ns();
	hold_in_io(ns);
	atomic64_add(ktime_get_ns() - start_ns, &blocked_ns[IO]);
	rest_idly(ns);
	barrier();
}

static void reset(void)
{
	int i;

	for (i = 0; i < PHASES; i++) {
		atomic64_set(&waited_ns[i], 0);
		atomic64_set(&blocked_ns[i], 0);
	}
}

static ssize_t causes_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	unsigned int first = 0, second = LINKS;
	char line[64] = "", word[16];
	u64 end_ns;

	if (size >= sizeof(line) || copy_from_user(line, text, size) ||
	    sscanf(line, "%15s %u %u", word, &first, &second) < 1)
		return -EINVAL;
	end_ns = ktime_get_ns() + (u64)first * NSEC_PER_MSEC;
	if (!strcmp(word, "share")) {
		share(end_ns, (u64)second * NSEC_PER_USEC);
	} else if (!strcmp(word, "queue")) {
		queue(end_ns);
	} else if (!strcmp(word, "link") && first < LINKS) {
		link(first, second);
	} else if (!strcmp(word, "links")) {
		WRITE_ONCE(ended, false);
		atomic_set(&unlinked, first);
	} else if (!strcmp(word, "end")) {
		WRITE_ONCE(ended, true);
	} else if (!strcmp(word, "crowd")) {
		crowd(end_ns);
	} else if (!strcmp(word, "block")) {
		block((u64)first * NSEC_PER_MSEC);
	} else if (!strcmp(word, "reset")) {
		reset();
	} else {
		return -EINVAL;
	}
	return size;
}

static int causes_show(struct seq_file *file, void *unused)
{
	seq_printf(file, "{\"waited\": {\"running\": %lld, \"sleeping\": %lld, \"io\": %lld},\n",
		   atomic64_read(&waited_ns[RUNNING]), atomic64_read(&waited_ns[SLEEPING]),
		   atomic64_read(&waited_ns[IO]));
	seq_printf(file, "\"blocked\": {\"uninterruptible\": %lld, \"io\": %lld}}\n",
		   atomic64_read(&blocked_ns[SLEEPING]), atomic64_read(&blocked_ns[IO]));
	return 0;
}

static int causes_open(struct inode *inode, struct file *file)
{
	return single_open(file, causes_show, NULL);
}

static const struct proc_ops causes_ops = {
	.proc_open = causes_open,
	.proc_read = seq_read,
	.proc_write = causes_write,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

static int __init causes_init(void)
{
	int i;

	for (i = 0; i < LINKS; i++)
		mutex_init(&link_mutexes[i]);
	for (i = 0; i < CROWD_LOCKS; i++)
		mutex_init(&crowd_mutexes[i]);
	return proc_create("causes", 0600, NULL, &causes_ops) ? 0 : -ENOMEM;
}

static void __exit causes_exit(void)
{
	remove_proc_entry("causes", NULL);
}

module_init(causes_init);
module_exit(causes_exit);
MODULE_DESCRIPTION("Locks that are held for known reasons, for lprobe's tests");
MODULE_LICENSE("Dual MIT/GPL");
