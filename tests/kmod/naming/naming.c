// SPDX-License-Identifier: GPL-2.0
/*
 * Locks whose names are known. A write to /sys/module/naming/parameters/contend makes one task
 * wait for each of them once, in a function visit_CASE. Every object is freed before the write
 * returns, and so before any report. naming.key has the names.
 */
#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/percpu.h>
#include <linux/rwsem.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#define fixture static noinline __attribute__((noipa))

typedef void visitor(void *object, unsigned long index);

/* The first task to visit holds the lock until a second one sleeps on it. */
static struct {
	visitor *visit;
	void *object;
	unsigned long index;
	struct task_struct *holder, *waiter;
	unsigned long switches;
	struct completion done;
} bout;

static int waiter_main(void *unused)
{
	WRITE_ONCE(bout.switches, current->nvcsw);
	smp_store_release(&bout.waiter, current);
	bout.visit(bout.object, bout.index);
	complete(&bout.done);
	while (!kthread_should_stop())
		msleep(1);
	return 0;
}

fixture void inside(void)
{
	struct task_struct *waiter;

	if (current != bout.holder || IS_ERR(kthread_run(waiter_main, NULL, "naming")))
		return;
	do {
		usleep_range(2000, 3000);
		waiter = smp_load_acquire(&bout.waiter);
	} while (!waiter || READ_ONCE(waiter->nvcsw) == READ_ONCE(bout.switches));
}

static void contend(visitor *visit, void *object, unsigned long index)
{
	bout = (typeof(bout)){ visit, object, index, current };
	init_completion(&bout.done);
	visit(object, index);
	if (bout.waiter) {
		wait_for_completion(&bout.done);
		kthread_stop(bout.waiter);
	}
}

#define pass_through(mutex)          \
	do {                         \
		mutex_lock(mutex);   \
		inside();            \
		mutex_unlock(mutex); \
	} while (0)

struct shard {
	long hits[3];
	struct mutex lock;
};

struct limits {
	long most;
	struct mutex lock;
};

static DEFINE_MUTEX(plain_lock);
static struct mutex lock_table[8];
static struct shard shards[4];
static DEFINE_PER_CPU(struct shard, cpu_shard);

static struct {
	long generation;
	struct limits limits;
} config;

static struct {
	long count;
	struct mutex first;
	struct rw_semaphore second;
} pair;

/* Its code is that of an array of eight shards. */
static struct {
	struct shard slots[7];
	char notes[sizeof(struct shard)];
} bank;

fixture void visit_static(void *object, unsigned long index)
{
	pass_through(&plain_lock);
}

fixture void visit_local_static(void *object, unsigned long index)
{
	static DEFINE_MUTEX(once_lock);

	pass_through(&once_lock);
}

fixture void visit_element(void *object, unsigned long index)
{
	pass_through(&lock_table[index]);
}

fixture void visit_shard(void *object, unsigned long index)
{
	pass_through(&shards[index].lock);
}

fixture void visit_bank(void *object, unsigned long index)
{
	pass_through(&bank.slots[index].lock);
}

fixture void visit_nested(void *object, unsigned long index)
{
	pass_through(&config.limits.lock);
}

fixture void visit_first(void *object, unsigned long index)
{
	pass_through(&pair.first);
}

fixture void visit_second(void *object, unsigned long index)
{
	down_write(&pair.second);
	inside();
	up_write(&pair.second);
}

fixture void visit_percpu(void *object, unsigned long index)
{
	pass_through(&per_cpu_ptr(&cpu_shard, index)->lock);
}

static void contend_on_statics(void)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(lock_table); i++)
		mutex_init(&lock_table[i]);
	mutex_init(&shards[3].lock);
	mutex_init(&bank.slots[2].lock);
	mutex_init(&config.limits.lock);
	mutex_init(&pair.first);
	init_rwsem(&pair.second);
	mutex_init(&per_cpu_ptr(&cpu_shard, 1)->lock);

	contend(visit_static, NULL, 0);
	contend(visit_local_static, NULL, 0);
	contend(visit_element, NULL, 5);
	contend(visit_shard, NULL, 3);
	contend(visit_bank, NULL, 2);
	contend(visit_nested, NULL, 0);
	contend(visit_first, NULL, 0);
	contend(visit_second, NULL, 0);
	contend(visit_percpu, NULL, 1);
}

/* A struct with a lock, a function that is given one, and a visitor that only has a `void *`. */
#define DEFINE_OBJECT(name, lock_name, before, after)                \
	struct name {                                                \
		long head[before];                                   \
		struct mutex lock_name;                              \
		long uses, tail[after];                              \
	};                                                           \
	fixture void use_##name(struct name *object)                 \
	{                                                            \
		object->uses++;                                      \
	}                                                            \
	fixture void visit_##name(void *opaque, unsigned long index) \
	{                                                            \
		struct name *object = opaque;                        \
                                                                     \
		pass_through(&object->lock_name);                    \
		use_##name(object);                                  \
	}

DEFINE_OBJECT(session, lock, 5, 31)
/* Twins in shape, which share a merged cache. */
DEFINE_OBJECT(ticket, punch_lock, 3, 45)
DEFINE_OBJECT(voucher, spend_lock, 3, 45)
/* Twins in shape from kmalloc, with the size of a pipe and its lock where a pipe has one. */
DEFINE_OBJECT(disk_state, io_lock, 0, 18)
DEFINE_OBJECT(port_state, rx_lock, 0, 18)
DEFINE_OBJECT(mapped, map_lock, 700, 3)

#define contend_in(name, lock_name, memory, release)      \
	do {                                              \
		struct name *object = memory;             \
                                                          \
		if (object) {                             \
			mutex_init(&object->lock_name);   \
			contend(visit_##name, object, 0); \
			release;                          \
		}                                         \
	} while (0)

struct ledger {
	long entries[6];
	struct limits index;
	struct work_struct flush;
	struct mutex flush_lock;
	struct shard parts[4];
	struct mutex *stripes;
	struct shard *buckets;
};

/* A helper that knows only the inner struct. */
fixture void visit_helper(struct limits *limits)
{
	pass_through(&limits->lock);
}

/* Ends in a jump, so it is on no stack. */
fixture void enter_index(struct ledger *ledger)
{
	visit_helper(&ledger->index);
}

fixture void reach_helper(void *object, unsigned long index)
{
	enter_index(object);
	barrier();
}

fixture void visit_container(struct work_struct *work)
{
	pass_through(&container_of(work, struct ledger, flush)->flush_lock);
	flush_work(work);
}

fixture void reach_container(void *object, unsigned long index)
{
	visit_container(object);
}

fixture void visit_part(struct ledger *ledger, unsigned long index)
{
	pass_through(&ledger->parts[index].lock);
}

fixture void reach_part(void *object, unsigned long index)
{
	visit_part(object, index);
}

fixture void visit_stripe(struct ledger *ledger, unsigned long index)
{
	pass_through(&ledger->stripes[index]);
}

fixture void reach_stripe(void *object, unsigned long index)
{
	visit_stripe(object, index);
}

fixture void visit_bucket(struct ledger *ledger, unsigned long index)
{
	pass_through(&ledger->buckets[index * 7 % 256].lock);
}

fixture void reach_bucket(void *object, unsigned long index)
{
	visit_bucket(object, index);
}

/* One call serves both types. It is given a port, so a disk's name would be wrong. */
fixture void visit_either(struct disk_state *disk, void *port)
{
	struct mutex *lock = disk ? &disk->io_lock : &((struct port_state *)port)->rx_lock;

	pass_through(lock);
}

fixture void reach_either(void *object, unsigned long index)
{
	visit_either(index ? object : NULL, object);
}

static void nothing(struct work_struct *work)
{
}

static void contend_in_ledger(struct ledger *ledger)
{
	mutex_init(&ledger->index.lock);
	mutex_init(&ledger->flush_lock);
	mutex_init(&ledger->parts[2].lock);
	mutex_init(&ledger->stripes[9]);
	mutex_init(&ledger->buckets[21].lock);
	INIT_WORK(&ledger->flush, nothing);

	contend(reach_helper, ledger, 0);
	contend(reach_container, &ledger->flush, 0);
	contend(reach_part, ledger, 2);
	contend(reach_stripe, ledger, 9);
	contend(reach_bucket, ledger, 3);
}

static void contend_in_kmalloc(void)
{
	struct ledger *ledger = kzalloc(sizeof(*ledger), GFP_KERNEL);
	struct port_state *port = kzalloc(sizeof(*port), GFP_KERNEL);
	struct mutex *stripes = kcalloc(16, sizeof(*stripes), GFP_KERNEL);
	struct shard *buckets = vzalloc(256 * sizeof(*buckets));

	contend_in(disk_state, io_lock, kzalloc(sizeof(*object), GFP_KERNEL), kfree(object));
	contend_in(port_state, rx_lock, kzalloc(sizeof(*object), GFP_KERNEL), kfree(object));
	contend_in(mapped, map_lock, vzalloc(sizeof(*object)), vfree(object));
	if (ledger && port && stripes && buckets) {
		ledger->stripes = stripes;
		ledger->buckets = buckets;
		contend_in_ledger(ledger);
		mutex_init(&port->rx_lock);
		contend(reach_either, port, 0);
	}
	kfree(ledger);
	kfree(port);
	kfree(stripes);
	vfree(buckets);
}

/* A cache with a constructor is never merged. */
static void construct(void *object)
{
}

static struct kmem_cache *sessions, *tickets, *vouchers;

static int set_contend(const char *value, const struct kernel_param *parameter)
{
	/* Made only now, when a measurement has begun. */
	sessions = sessions
			   ?: kmem_cache_create("session_cache", sizeof(struct session), 0, 0,
						construct);
	tickets = tickets ?: KMEM_CACHE(ticket, 0);
	vouchers = vouchers ?: KMEM_CACHE(voucher, 0);
	if (!sessions || !tickets || !vouchers)
		return -ENOMEM;

	contend_on_statics();
	contend_in(session, lock, kmem_cache_alloc(sessions, GFP_KERNEL),
		   kmem_cache_free(sessions, object));
	contend_in(ticket, punch_lock, kmem_cache_alloc(tickets, GFP_KERNEL),
		   kmem_cache_free(tickets, object));
	contend_in(voucher, spend_lock, kmem_cache_alloc(vouchers, GFP_KERNEL),
		   kmem_cache_free(vouchers, object));
	contend_in_kmalloc();
	return 0;
}

static const struct kernel_param_ops contend_ops = { .set = set_contend };
module_param_cb(contend, &contend_ops, NULL, 0200);

static int __init naming_init(void)
{
	return 0;
}
module_init(naming_init);

static void __exit naming_exit(void)
{
	kmem_cache_destroy(sessions);
	kmem_cache_destroy(tickets);
	kmem_cache_destroy(vouchers);
}
module_exit(naming_exit);

MODULE_DESCRIPTION("Locks whose names are known");
MODULE_LICENSE("GPL");
