/*
 * Holds locks that have no owner field, for tests/fixtures/holding.c. Write to /proc/holding:
 *
 *	hold LOCK MS HOW	takes it, and for MS (0: until killed) does `sleep`, `idle` or `run`
 *	await			returns once somebody holds one
 *	visit LOCK		takes it as its holder does, and lets go at once
 *	take LOCK		takes it alone, and lets go at once
 *	journal ADDRESS		says which journal_s the lock `handle` is a handle on
 */
#include <linux/buffer_head.h>
#include <linux/jbd2.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/percpu-rwsem.h>
#include <linux/proc_fs.h>
#include <linux/semaphore.h>
#include <linux/uaccess.h>

#define APART noinline __attribute__((noipa))

static DECLARE_RWSEM(catalog_sem);
DEFINE_STATIC_PERCPU_RWSEM(gate_sem);
static struct semaphore turn_sem;
static struct page *page;
static struct buffer_head *buffer;
static journal_t *journal;
static DECLARE_WAIT_QUEUE_HEAD(awaiting);
static atomic_t holding;

/* A negative @ms is for a task that only passes. */
static APART void dwell(long ms, const char *how)
{
	long ticks = ms ? msecs_to_jiffies(ms) : MAX_SCHEDULE_TIMEOUT;
	unsigned long end = jiffies + ticks;

	if (ms < 0)
		return;
	atomic_inc(&holding);
	wake_up_all(&awaiting);
	if (!strcmp(how, "sleep"))
		schedule_timeout_killable(ticks);
	else if (!strcmp(how, "idle"))
		schedule_timeout_interruptible(ticks);
	while (!strcmp(how, "run") && time_before(jiffies, end) && !fatal_signal_pending(current))
		cpu_relax();
	atomic_dec(&holding);
}

static APART void with_mmap(long ms, const char *how, bool alone)
{
	struct mm_struct *mm = current->mm;

	down_read(&mm->mmap_lock);
	dwell(ms, how);
	up_read(&mm->mmap_lock);
}

static APART void with_rwsem(long ms, const char *how, bool alone)
{
	if (alone) {
		down_write(&catalog_sem);
		up_write(&catalog_sem);
		return;
	}
	down_read(&catalog_sem);
	dwell(ms, how);
	up_read(&catalog_sem);
}

static APART void with_percpu_reader(long ms, const char *how, bool alone)
{
	if (alone) {
		percpu_down_write(&gate_sem);
		percpu_up_write(&gate_sem);
		return;
	}
	percpu_down_read(&gate_sem);
	dwell(ms, how);
	percpu_up_read(&gate_sem);
}

static APART void with_percpu_writer(long ms, const char *how, bool alone)
{
	if (alone) {
		percpu_down_read(&gate_sem);
		percpu_up_read(&gate_sem);
		return;
	}
	percpu_down_write(&gate_sem);
	dwell(ms, how);
	percpu_up_write(&gate_sem);
}

static APART void with_semaphore(long ms, const char *how, bool alone)
{
	down(&turn_sem);
	dwell(ms, how);
	up(&turn_sem);
}

static APART void with_folio(long ms, const char *how, bool alone)
{
	struct page *own = READ_ONCE(page);

	lock_page(own);
	dwell(ms, how);
	unlock_page(own);
}

static APART void with_buffer(long ms, const char *how, bool alone)
{
	struct buffer_head *own = READ_ONCE(buffer);

	lock_buffer(own);
	dwell(ms, how);
	unlock_buffer(own);
}

static APART void with_handle(long ms, const char *how, bool alone)
{
	handle_t *handle = jbd2_journal_start(journal, 1);

	if (IS_ERR(handle))
		return;
	handle->h_sync = alone;
	dwell(ms, how);
	jbd2_journal_stop(handle);
}

static const struct {
	const char *name;
	void (*with)(long ms, const char *how, bool alone);
} locks[] = {
	{ "mmap", with_mmap },
	{ "rwsem", with_rwsem },
	{ "percpu-reader", with_percpu_reader },
	{ "percpu-writer", with_percpu_writer },
	{ "semaphore", with_semaphore },
	{ "folio", with_folio },
	{ "buffer", with_buffer },
	{ "handle", with_handle },
};

static ssize_t obey(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	char line[80] = "", verb[16] = "", name[24] = "", how[16] = "";
	long ms = -1;
	size_t i;

	if (size >= sizeof(line) || copy_from_user(line, from, size))
		return -EINVAL;
	sscanf(line, "%15s %23s %ld %15s", verb, name, &ms, how);
	if (!strcmp(verb, "await"))
		return wait_event_interruptible(awaiting, atomic_read(&holding)) ?: size;
	if (!strcmp(verb, "journal"))
		return kstrtoul(name, 0, (unsigned long *)&journal) ?: size;
	for (i = 0; i < ARRAY_SIZE(locks); i++) {
		if (strcmp(name, locks[i].name))
			continue;
		locks[i].with(ms, how, !strcmp(verb, "take"));
		return size;
	}
	return -EINVAL;
}

static const struct proc_ops operations = { .proc_write = obey };

static int __init holding_init(void)
{
	sema_init(&turn_sem, 1);
	page = alloc_page(GFP_KERNEL | __GFP_NOFAIL);
	SetPageUptodate(page);
	buffer = alloc_buffer_head(GFP_KERNEL | __GFP_NOFAIL);
	buffer->b_size = PAGE_SIZE;
	buffer->b_page = page;
	set_buffer_uptodate(buffer);
	return proc_create("holding", 0200, NULL, &operations) ? 0 : -ENOMEM;
}

static void __exit holding_exit(void)
{
	remove_proc_entry("holding", NULL);
	free_buffer_head(buffer);
	ClearPageUptodate(page);
	__free_page(page);
}

module_init(holding_init);
module_exit(holding_exit);
MODULE_DESCRIPTION("Holds locks that have no owner field");
MODULE_LICENSE("Dual MIT/GPL");
