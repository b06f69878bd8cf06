/* Compiled by elf.seeds into small files with one of everything that lprobe looks for. */
struct mutex {
	long owner;
};

struct shard {
	unsigned int flags : 3;
	union {
		char *name;
		long key;
	};
	struct mutex locks[2];
	struct shard *next;
};

void mutex_lock(struct mutex *lock);
void mutex_unlock(struct mutex *lock);
long work(struct shard *shard, int count);

struct shard shards[4];
__attribute__((section(".probes"))) unsigned short work_semaphore;
#ifdef MODULE
__attribute__((used, section(".modinfo"))) static const char modinfo[] = "name=sample";
#endif

static inline __attribute__((always_inline)) long take(struct shard *shard)
{
	mutex_lock(&shard->locks[1]);
	return shard->key;
}

static __attribute__((cold, noinline)) long rare(struct shard *shard, int unused)
{
	(void)unused;
	mutex_lock(&shards[2].locks[0]);
	return take(shard->next);
}

long work(struct shard *shard, int count)
{
	long sum = take(shard);

	/* A USDT marker, in the layout of SystemTap's note. */
	__asm__ volatile("1: nop\n.pushsection .note.stapsdt, \"\", \"note\"\n.balign 4\n"
			 ".4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"
			 "2: .8byte 1b, 0, work_semaphore\n"
			 ".asciz \"sample\", \"start\", \"-4@%%esi 8@16(%%rdi,%%rax,2) 4@$5\"\n"
			 "3: .balign 4\n.popsection");
	for (int i = 0; i < count; i++)
		sum += shard->flags ? rare(shard, 1) : i;
	mutex_unlock(&shard->locks[1]);
	return sum;
}

#ifndef MODULE
__attribute__((used)) static typeof(work) *choose(void)
{
	return shards[0].key ? work : rare;
}

long chosen(struct shard *shard, int count) __attribute__((ifunc("choose")));
#endif
