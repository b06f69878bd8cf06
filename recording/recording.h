/*
 * A recording: all that one measurement found, as plain data that every view is drawn from.
 *
 * To build one: recording_new(), the recording_*() functions below in any order, then
 * recording_finish(). They find a row or add it, copy every string that they are given, and return
 * pointers that stay valid until recording_free(). A string stored straight into a field must be a
 * literal or come from recording_text(). An unknown string is NULL, and an unknown line 0.
 */
#pragma once

#include "locks/types.h"
#include "recording/stats.h"
#include "util/map.h"

#define RECORDING_FORMAT "lprobe-contention"
#define RECORDING_VERSION 1
#define REC_WORST_KEPT 100
#define REC_TIMELINE_STEPS 256

struct rec_frame {
	const char *function;
	const char *object; /* the module, program or library; NULL for vmlinux */
	const char *file;
	uint32_t line;
	bool inlined; /* into the next frame */
};

/* Innermost first, without locking and tracing frames: frames[0] is the caller. */
struct rec_stack {
	size_t id; /* its place in the recording's list */
	size_t count;
	size_t program_at; /* the first of a program's frames after the kernel's, or 0 */
	struct rec_frame frames[];
};

/* With no @comm and no @tid, the task is unknown. */
struct rec_task {
	const char *comm;
	uint32_t pid, tid;  /* as user space means them */
	const char *cgroup; /* its path. Kept for holders and causes alone */
};

/* The waits for one lock that came through one stack, in one mode, beneath one probe. */
struct rec_path {
	const struct rec_stack *stack; /* NULL when it was lost */
	enum wait_mode mode;
	const char *probe; /* the event, or NULL */
	struct stats waits;
};

struct rec_instance {
	const char *name;
	const char *what; /* what it guards, as its user knows it: a path, a process */
	uint64_t address;
	struct stats waits;
};

/* The waiting that a task caused, and where it released the lock. Either may be unknown. */
struct rec_holder {
	struct rec_task task;
	const struct rec_stack *stack;
	struct stats waits;
};

/* What the task at the end of a chain of holders was doing. */
enum rec_state {
	REC_UNKNOWN,
	REC_RUNNING,
	REC_IO,
	REC_SLEEPING,
	REC_PREEMPTED,
	REC_THROTTLED,
	REC_STOPPED,
	REC_LOCK, /* it waited for a lock whose holder is not known */
	REC_STATE_COUNT,
};

/* A task and the lock that it waits for: one step of a chain, or of a cycle. */
struct rec_link {
	struct rec_task task;
	const char *lock, *what;
	const struct rec_stack *stack;
};

struct rec_chain {
	const struct rec_link *links;
	size_t count;
};

/* Why a lock stayed held. Zeroed, it is unknown. */
struct rec_cause {
	enum rec_state state;
	struct rec_task task; /* at the end of the chain. If throttled, with the cgroup at fault */
	const struct rec_stack *stack;
	const char *lock;	  /* what @task waited for, if that was a lock */
	struct rec_chain through; /* the tasks in between, the lock's own holder first */
};

/* What speaks for a cause: waiting that was timed, and waiting that samples stand for. */
struct rec_evidence {
	uint64_t timed_ns;
	uint64_t sampled_ns, samples;
};

/* The part of a lock's waiting that has one cause. */
struct rec_blame {
	struct rec_cause cause;
	struct rec_evidence evidence;
	uint64_t wait_ns; /* set by recording_finish() */
};

struct rec_waiter {
	struct rec_task task;
	struct stats waits;
};

struct rec_cgroup {
	const char *path;
	struct stats waits;
};

struct rec_waiters {
	ARRAY_OF(struct rec_waiter *);
};

struct rec_cgroups {
	ARRAY_OF(struct rec_cgroup *);
};

struct rec_lock_id {
	const char *name;
	const char *named_by; /* symbol, known, slab, site, hint or address */
	const char *type;     /* spinlock, rwlock, mutex, rwsem, ..., pthread-mutex, futex */
	const char *object;   /* tells apart like-named globals of modules or programs; else NULL */
	bool user;
};

/* One row: every instance of one member, in both modes. What no holder accounts for is unknown. */
struct rec_lock {
	struct rec_lock_id id;
	struct stats waits; /* of all its paths */
	struct {
		ARRAY_OF(struct rec_path *);
	} paths;
	struct {
		ARRAY_OF(struct rec_instance *);
	} instances;
	struct {
		ARRAY_OF(struct rec_holder *);
	} holders;
	struct {
		ARRAY_OF(struct rec_blame *);
	} causes; /* once finished, they add up to @waits */
	struct {
		ARRAY_OF(uint64_t);
	} timeline; /* the wait time in each step of the run; the last steps may be missing */
	struct rec_waiters tasks;
	struct rec_cgroups cgroups;
	uint64_t instance_count;	/* at least instances.count, once finished */
	uint64_t sampled_waits;		/* those whose stack is an estimate */
	uint64_t program_sampled_waits; /* those whose frames in the program are one */
	const char *holder_hint; /* shown when none is known: "try: lprobe add -m xfs --locks" */
};

/* A wait that had not ended when the recording did. It is in no total. */
struct rec_stuck {
	struct rec_task task, holder;
	const char *lock, *type, *what;
	enum wait_mode mode;
	uint64_t address;
	uint64_t wait_ns;  /* so far */
	bool before_start; /* it began before the recording, so @wait_ns is a lower bound */
	const struct rec_stack *stack, *holder_stack;
	struct rec_cause cause;
};

/* One of the longest single waits. */
struct rec_worst {
	struct rec_task task;
	const char *lock, *type, *what;
	enum wait_mode mode;
	int64_t start_ns; /* since the recording began; negative if it began earlier */
	uint64_t wait_ns;
	const struct rec_stack *stack;
	struct rec_cause cause;
};

enum rec_other_kind {
	REC_OTHER_IO,
	REC_OTHER_UNINTERRUPTIBLE,
	REC_OTHER_FUTEX, /* in no total */
	REC_OTHER_KIND_COUNT,
};

/* Blocked time that is in no lock's row, as samples show it. */
struct rec_other {
	enum rec_other_kind kind;
	const char *comm;
	struct rec_frame where; /* the first telling frame; by default the stack's first */
	const struct rec_stack *stack;
	uint64_t wait_ns;
};

/* How the waits of one type were seen: "spinlock", "kprobe". */
struct rec_source {
	const char *type, *source;
};

/* A probe placed with `add` (a scope), or one acquisition site of `add --locks`. */
struct rec_probe {
	const char *event;
	bool is_site;
	const char *place;	 /* "nf_conntrack:nf_conntrack_lock+0x1c": tells sites apart */
	struct rec_frame where;	 /* set it with recording_frame() */
	const char *lock, *type; /* a site's lock, where known */
	enum wait_mode mode;
	uint64_t calls; /* for a site, acquisitions */
	uint64_t missed;
	bool has_inside, has_hold;
	struct stats inside; /* a scope's entry to its exit */
	struct stats waits;  /* beneath a scope, or at a site */
	struct stats hold;
	struct rec_task longest_holder; /* set it with recording_task() */
	uint64_t cost_ns;		/* what the probes add to one call or hold; 0: unknown */
	bool detached;			/* by --max-rate, so the figures stop early */
	const char *note;		/* why a figure is unknown or not to be trusted */
};

/* Something that was dropped. */
struct rec_loss {
	const char *kind; /* one stable word: "stacks" */
	const char *what; /* follows the count: "waits have no stack" */
	const char *hint; /* "raise --max-stacks", or NULL */
	uint64_t count;
};

enum rec_note_kind {
	REC_NOTE_PLAIN,	 /* a whole sentence */
	REC_NOTE_UNSEEN, /* follows "Not seen here:": "the first waiter of a spinlock" */
};

struct rec_note {
	enum rec_note_kind kind;
	const char *text;
};

/* An option that narrowed the measurement: "pid", "412". */
struct rec_filter {
	const char *name, *value;
};

/* From bpf_prog_info. */
struct rec_program {
	const char *name, *tag, *type;
	uint32_t id, xlated_bytes, jited_bytes, verified_instructions;
	bool has_stats; /* kernel.bpf_stats_enabled */
	uint64_t run_count, run_time_ns, recursion_misses;
};

/* The CPU time that measuring took. */
struct rec_cost {
	bool known;
	uint32_t budget_ppm;		 /* in millionths of all CPU time; 0: none */
	uint64_t cpu_ns;		 /* the two below, and lprobe's own process */
	uint64_t counting_ns, stacks_ns; /* in the workload's own path */
};

struct rec_words {
	ARRAY_OF(const char *);
};

/* Where, when and how a measurement was made. */
struct rec_origin {
	const char *host, *release, *arch, *build_id;
	uint32_t cpus;
	const char *started; /* "2026-01-31T23:59:59Z" */
	uint32_t started_ms; /* and so many milliseconds */
	uint64_t duration_ns;
	const char *tool_version;
	struct rec_words command;
	const char *source; /* tracepoint or kprobe */
};

struct recording {
	struct rec_origin origin;
	struct {
		ARRAY_OF(struct rec_origin);
	} parts;		       /* what a merged recording was made of; else empty */
	struct rec_words types;	       /* the lock types that it covers */
	struct rec_words unseen_types; /* asked for, but hidden in whole or in part */
	struct {
		ARRAY_OF(struct rec_source);
	} sources;
	bool tasks_sampled;	   /* else causes and other waits were not looked for */
	uint64_t timeline_step_ns; /* 0: there is no timeline */
	struct rec_cost cost;
	struct stats unlisted; /* waits that were counted, but are in no row (a full map) */
	struct {
		ARRAY_OF(struct rec_lock *);
	} locks;
	struct rec_waiters tasks;
	struct rec_cgroups cgroups;
	struct {
		ARRAY_OF(struct rec_probe *);
	} probes;
	struct {
		ARRAY_OF(struct rec_stuck);
	} stuck;
	struct {
		ARRAY_OF(struct rec_worst);
	} worst;
	struct {
		ARRAY_OF(struct rec_chain);
	} deadlocks; /* each task waits for a lock that the next one holds */
	struct {
		ARRAY_OF(struct rec_other *);
	} other_waits;
	struct {
		ARRAY_OF(struct rec_loss);
	} losses;
	struct {
		ARRAY_OF(struct rec_note);
	} notes;
	struct {
		ARRAY_OF(struct rec_filter);
	} filters;
	struct {
		ARRAY_OF(struct rec_program);
	} programs;
	struct {
		ARRAY_OF(struct rec_stack *);
	} stacks;

	/* Set by recording_finish(). */
	struct stats total; /* the rows and @unlisted */
	uint64_t named_ns, explained_ns, lost;
	uint64_t other_ns[REC_OTHER_KIND_COUNT];

	struct map texts, index; /* private */
};

struct recording *recording_new(void);
void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording *, recording_free)
#define _recording_ _cleanup_(recording_freep)

/* Copies that live as long as the recording. */
const char *recording_text(struct recording *recording, const char *text);
struct rec_frame recording_frame(struct recording *recording, struct rec_frame frame);
struct rec_task recording_task(struct recording *recording, struct rec_task task);
/* Equal stacks are one. NULL for no frames. */
const struct rec_stack *recording_stack(struct recording *recording, const struct rec_frame *frames,
					size_t count);
/* One that goes on from the kernel into a program at frames[@program_at]. */
const struct rec_stack *recording_joined_stack(struct recording *recording,
					       const struct rec_frame *frames, size_t count,
					       size_t program_at);

/*
 * Fills the origin with this machine's name, release, architecture, CPUs and kernel build id, the
 * date and duration, from two times of clock_now_ns(), and the NULL-ended @argv (which may be
 * NULL).
 */
void recording_set_origin(struct recording *recording, uint64_t start_ns, uint64_t end_ns,
			  char *const *argv);

/*
 * Names that differ only in their indexes share a row: after locks[3] and locks[5], it is called
 * locks[*]. The row keeps the best @named_by that it was given.
 */
struct rec_lock *recording_lock(struct recording *recording, struct rec_lock_id id);
/* Adds to a path and to the row. Only this counts towards the totals. */
void recording_add_waits(struct recording *recording, struct rec_lock *lock,
			 const struct rec_stack *stack, enum wait_mode mode, const char *probe,
			 const struct stats *waits);

/* Side tables: other ways to split the same waits. They may be partial, and keep no histogram. */
void recording_add_instance(struct recording *recording, struct rec_lock *lock, const char *name,
			    uint64_t address, const char *what, const struct stats *waits);
void recording_add_holder(struct recording *recording, struct rec_lock *lock, struct rec_task task,
			  const struct rec_stack *stack, const struct stats *waits);
/* These two add to the whole recording's table and, unless @lock is NULL, to the row's. */
void recording_add_task(struct recording *recording, struct rec_lock *lock, struct rec_task task,
			const struct stats *waits);
void recording_add_cgroup(struct recording *recording, struct rec_lock *lock, const char *path,
			  const struct stats *waits);
/* These two add to one table alone. */
void recording_add_task_to(struct recording *recording, struct rec_waiters *list,
			   struct rec_task task, const struct stats *waits);
void recording_add_cgroup_to(struct recording *recording, struct rec_cgroups *list,
			     const char *path, const struct stats *waits);

/* @place is NULL for a scope. The caller fills in the rest. */
struct rec_probe *recording_probe(struct recording *recording, const char *event,
				  const char *place);
/* Adds the figures of @from, which may be another recording's, to the probe of its name. */
void recording_add_probe(struct recording *recording, const struct rec_probe *from);
/* Losses of one kind add up. A count of 0 is ignored. */
void recording_add_loss(struct recording *recording, struct rec_loss loss);
void recording_add_program(struct recording *recording, struct rec_program program);
/* These five ignore repeats. */
void recording_add_note(struct recording *recording, enum rec_note_kind kind, const char *text);
void recording_add_filter(struct recording *recording, const char *name, const char *value);
void recording_add_type(struct recording *recording, const char *type);
void recording_add_source(struct recording *recording, const char *type, const char *source);
void recording_add_unseen_type(struct recording *recording, const char *type);

/*
 * Blames waits that ended on @cause. recording_finish() scales the samples to the lock's exact wait
 * time, as far as their number bears that out, and gives the rest to an unknown cause. So add the
 * samples that found no cause too, and count as one sample all the waiters that one look found.
 */
void recording_add_cause(struct recording *recording, struct rec_lock *lock,
			 const struct rec_cause *cause, struct rec_evidence evidence);
void recording_add_stuck(struct recording *recording, struct rec_stuck stuck);
/* recording_finish() keeps the longest REC_WORST_KEPT. */
void recording_add_worst(struct recording *recording, struct rec_worst worst);
/* A cycle is one deadlock, whichever task it starts with and however often it is added. */
void recording_add_deadlock(struct recording *recording, struct rec_chain cycle);
/* Waits of one kind, comm and stack add up. */
void recording_add_other(struct recording *recording, struct rec_other other);
/*
 * Spreads @wait_ns evenly over the time from @from_ns to @to_ns, since the recording began. The
 * step is @timeline_step_ns, which may be set beforehand; it doubles as often as it takes for the
 * run to fit in REC_TIMELINE_STEPS.
 */
void recording_add_to_timeline(struct recording *recording, struct rec_lock *lock, uint64_t from_ns,
			       uint64_t to_ns, uint64_t wait_ns);

/* Drops rows without waits, sums the totals and sorts each list, worst first. Call it last. */
void recording_finish(struct recording *recording);

/* The other waits of a finished recording, but for those in futexes. */
uint64_t recording_other_ns(const struct recording *recording);

/* Whether the name is from one of the ladder's first four rungs. */
bool rec_lock_is_named(const struct rec_lock *lock);
bool rec_task_is_known(const struct rec_task *task);
/* @name with every index as [*]. The caller frees it. */
char *rec_name_without_indexes(const char *name);
/* The frame that took or released the lock; its fields are unknown when @stack is NULL. */
const struct rec_frame *rec_stack_caller(const struct rec_stack *stack);
/* As in JSON. A name that this release does not know is REC_UNKNOWN, or uninterruptible. */
const char *rec_state_name(enum rec_state state);
enum rec_state rec_state_named(const char *name);
const char *rec_other_kind_name(enum rec_other_kind kind);
enum rec_other_kind rec_other_kind_named(const char *name);
