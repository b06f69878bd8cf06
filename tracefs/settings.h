/*
 * The kernel's switches under which a kprobe is accepted and never fires. ftrace's own, such as
 * tracing_on and set_event_pid, are not among them: perf events do not heed those.
 */
#pragma once

#include "util/error.h"

enum kprobe_switch {
	SWITCH_KPROBES,
	SWITCH_FTRACE,
	SWITCH_COUNT,
};

/* Fails, with its name and the way to set it, if the switch is off. */
struct error *switch_check(enum kprobe_switch which);
/* Likewise for all. Ask before arming a kprobe: without ftrace, that breaks it until a reboot. */
struct error *switches_check(void);

struct switch_watch;

struct switch_watch *switch_watch_new(void);
void switch_watch_free(struct switch_watch *watch);
/*
 * Call it on each tick, and at the end; @watch may be NULL. Once a switch has been set, it warns,
 * and from then on returns that sentence, which is the watch's. Until then it returns NULL.
 */
const char *switch_watch_poll(struct switch_watch *watch);
