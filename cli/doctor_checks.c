#include "cli/doctor_checks.h"

#include <bpf/btf.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "measure/session.h"
#include "symbols/elf/debug_package.h"
#include "symbols/kernel/kernel.h"
#include "tracefs/settings.h"
#include "tracefs/tracefs.h"
#include "util/file.h"
#include "util/namespaces.h"

#define AS_ROOT "sudo lprobe doctor"

struct examiner {
	struct doctor *doctor;
	const struct search_paths *paths;
	struct kernel *kernel;
	struct tracefs *tracefs; /* NULL if it cannot be opened */
	bool privileged;
};

/* Starts a check that has passed. */
static struct check *begin(struct examiner *examiner, const char *name, const char *without,
			   const char *found)
{
	return array_push(
		examiner->doctor,
		(struct check){ .name = name, .found = xstrdup(found), .without = without });
}

static void lack(struct check *check, enum check_status status, const char *found, const char *hint)
{
	free(check->found);
	check->status = status;
	check->found = xstrdup(found);
	check->hint = xstrdup(hint);
}

/* Frees @err. */
static void lack_from_error(struct check *check, enum check_status status, struct error *err,
			    const char *hint)
{
	lack(check, status, err->message, err->hint ?: hint);
	error_free(err);
}

static void lack_option(struct check *check, enum check_status status, const char *option)
{
	_free_ char *hint = xasprintf("boot a kernel built with %s=y", option);

	lack(check, status, "not in this kernel", hint);
}

static bool setting_is(const char *path, const char *value)
{
	_free_ char *line = file_read_line("%s", path);

	return str_equal(line, value);
}

static bool has_capability(unsigned int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

static void check_privileges(struct examiner *examiner)
{
	struct check *check =
		begin(examiner, "root", "only report, diff, funcs, lines, vars and add -n work",
		      geteuid() ? "not root, but with its capabilities" : "running as root");

	examiner->privileged = has_capability(CAP_SYS_ADMIN) ||
			       (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
	if (!examiner->privileged && geteuid())
		lack(check, CHECK_BLOCKED, "not running as root", AS_ROOT);
	else if (!examiner->privileged)
		lack(check, CHECK_BLOCKED,
		     "root, but without CAP_SYS_ADMIN, or CAP_BPF and CAP_PERFMON",
		     "run on the host, or in a container started with --privileged");
	else if (in_user_namespace())
		lack(check, CHECK_BLOCKED, "root only in a user namespace",
		     "run it as the machine's own root");
}

static void check_lockdown(struct examiner *examiner)
{
	_free_ char *mode = kernel_lockdown();
	struct check *check = begin(examiner, "lockdown",
				    "no kprobes, no tracefs, and BPF cannot read the kernel",
				    mode ? "integrity mode, which allows tracing" : "off");

	if (str_equal(mode, "confidentiality"))
		lack(check, CHECK_BLOCKED, "confidentiality mode",
		     "boot with lockdown=integrity, or without Secure Boot");
}

static void check_tracefs(struct examiner *examiner)
{
	struct error *err = tracefs_open(&examiner->tracefs);
	struct check *check = begin(examiner, "tracefs", "no probe can be placed, listed or traced",
				    err ? "" : tracefs_path(examiner->tracefs));

	if (err)
		lack_from_error(check, CHECK_BLOCKED, err,
				"mount -t tracefs nodev /sys/kernel/tracing");
}

static void check_probe_events(struct examiner *examiner, struct check *check, const char *file,
			       const char *option, enum check_status status)
{
	const char *value = examiner->tracefs ? NULL : kernel_config(examiner->kernel, option);

	if (examiner->tracefs ? !tracefs_has(examiner->tracefs, "%s", file) : str_equal(value, "n"))
		lack_option(check, status, option);
	else if (!examiner->tracefs && !value)
		lack(check, CHECK_UNKNOWN, "cannot tell without tracefs", NULL);
}

static void check_switch(struct check *check, enum kprobe_switch which)
{
	struct error *err = switch_check(which);

	if (err)
		lack_from_error(check, CHECK_BLOCKED, err, NULL);
}

static void check_probes(struct examiner *examiner)
{
	struct check *check = begin(
		examiner, "kprobes",
		"no probes on the kernel, no hold times, and fewer types of lock", "available");

	check_probe_events(examiner, check, "kprobe_events", "CONFIG_KPROBE_EVENTS", CHECK_BLOCKED);
	if (!check->status)
		check_switch(check, SWITCH_KPROBES);
	check = begin(examiner, "uprobes", "no probes on programs and libraries", "available");
	check_probe_events(examiner, check, "uprobe_events", "CONFIG_UPROBE_EVENTS", CHECK_LIMITED);
	if (!file_exists("/proc/sys/kernel/ftrace_enabled"))
		return;
	check = begin(examiner, "ftrace", "probes on the entries of functions cannot be armed",
		      "on");
	check_switch(check, SWITCH_FTRACE);
}

static void check_perf_events(struct examiner *examiner)
{
	_free_ char *level = file_read_line("/proc/sys/kernel/perf_event_paranoid");
	_free_ char *found =
		xasprintf("perf_event_paranoid is %s, which does not bind root", level ?: "");
	struct check *check =
		begin(examiner, "perf-events", "placed probes cannot be counted or traced", found);

	if (!level)
		lack_option(check, CHECK_BLOCKED, "CONFIG_PERF_EVENTS");
	else if (strtol(level, NULL, 10) > 2 && examiner->privileged &&
		 !has_capability(CAP_SYS_ADMIN))
		lack(check, CHECK_BLOCKED, "perf_event_paranoid above 2 admits only CAP_SYS_ADMIN",
		     "sysctl kernel.perf_event_paranoid=2");
	check = begin(examiner, "stacks", "no callers, and no trace --stack", "can be taken");
	if (setting_is("/proc/sys/kernel/perf_event_max_stack", "0"))
		lack(check, CHECK_LIMITED, "kernel.perf_event_max_stack is 0",
		     "sysctl kernel.perf_event_max_stack=127");
}

static void check_symbols(struct examiner *examiner)
{
	struct kallsyms *kallsyms = kernel_kallsyms(examiner->kernel);
	const struct ksym *data = kallsyms_unique(kallsyms, NULL, "init_task");
	struct check *check =
		begin(examiner, "kallsyms",
		      "no names for locks and callers; probes only on names that occur once",
		      "symbols with addresses");
	bool readable = kallsyms->count && !kallsyms->hidden;
	char byte;

	if (!kallsyms->count)
		lack_option(check, CHECK_BLOCKED, "CONFIG_KALLSYMS");
	else if (kallsyms->hidden && setting_is("/proc/sys/kernel/kptr_restrict", "2"))
		lack(check, CHECK_LIMITED, "addresses are hidden even from root",
		     "sysctl kernel.kptr_restrict=1");
	else if (kallsyms->hidden)
		lack(check, CHECK_LIMITED, "addresses are hidden without CAP_SYSLOG", AS_ROOT);
	check = begin(examiner, "data-symbols",
		      "global locks are named only with the kernel's debug file", "in kallsyms");
	if (!data)
		lack_option(check, CHECK_LIMITED, "CONFIG_KALLSYMS_ALL");
	check = begin(examiner, "kcore",
		      "without debug files, fewer locks are named and offsets cannot be checked",
		      "the kernel's code can be read");
	if (!file_exists("/proc/kcore"))
		lack_option(check, CHECK_LIMITED, "CONFIG_PROC_KCORE");
	else if (access("/proc/kcore", R_OK))
		lack(check, CHECK_LIMITED, "/proc/kcore is for root alone", AS_ROOT);
	else if (!readable || !data)
		lack(check, CHECK_UNKNOWN, "cannot tell without addresses", NULL);
	else if (!kernel_read(examiner->kernel, data->address, &byte, 1))
		lack(check, CHECK_LIMITED, "/proc/kcore cannot be read",
		     "run as root with CAP_SYS_RAWIO, outside lockdown");
}

static bool has_type(const struct btf *btf, const char *name)
{
	return btf && btf__find_by_name(btf, name) > 0;
}

static void check_types(struct examiner *examiner)
{
	const struct module_list *modules = kernel_modules(examiner->kernel);
	const struct btf *btf = kernel_btf(examiner->kernel);
	struct check *check = begin(examiner, "btf", "contention, top and export cannot run",
				    "/sys/kernel/btf/vmlinux");
	bool module_btf = modules->count < 2;

	if (!btf) {
		lack_option(check, CHECK_BLOCKED, "CONFIG_DEBUG_INFO_BTF");
		return;
	}
	for (size_t i = 1; i < modules->count; i++)
		module_btf |= file_exists("/sys/kernel/btf/%s", module_name(modules->items[i]));
	check = begin(examiner, "module-btf",
		      "modules' locks and arguments are named only with debug files",
		      modules->count < 2 ? "no module is loaded" : "in /sys/kernel/btf");
	if (!module_btf)
		lack_option(check, CHECK_LIMITED, "CONFIG_DEBUG_INFO_BTF_MODULES");
	check = begin(examiner, "lock-tracepoints", "waits are found with kprobes, which cost more",
		      "lock:contention_begin and _end");
	if (!has_type(btf, "btf_trace_contention_begin"))
		lack(check, CHECK_LIMITED, "not in this kernel", "boot Linux 5.19 or later");
	check = begin(examiner, "spin-holders", "no --spin-holders", "lock:contended_release");
	if (!has_type(btf, "btf_trace_contended_release"))
		lack(check, CHECK_LIMITED, "this kernel has no lock:contended_release",
		     "lprobe add --locks FUNCTION gives a spinlock's holders on any kernel");
}

static void check_waits(struct examiner *examiner, const struct session *session)
{
	struct check *check = begin(examiner, "waits", "those waits are in no lock's row",
				    "every type of lock can be seen");
	_free_ char *list = session ? strings_join(session_unseen(session), "; ") : NULL;
	_free_ char *found = xasprintf("not seen: %s", list ?: "");

	if (!session)
		lack(check, CHECK_UNKNOWN, "cannot tell without the programs", NULL);
	else if (session_unseen(session)->count)
		lack(check, CHECK_LIMITED, found,
		     "mend the kprobes, kallsyms and kcore checks; --source kprobe sees first waiters");
}

/* The verifier has the last word, so the programs are loaded. They are never attached. */
static void check_bpf(struct examiner *examiner)
{
	struct check *check = begin(examiner, "bpf", "contention, top and export cannot run",
				    "lprobe's programs load");
	struct session_options options = { .paths = *examiner->paths };
	_cleanup_(session_closep) struct session *session = NULL;
	struct error *err = examiner->privileged ? session_open(&options, &session) : NULL;

	if (!examiner->privileged)
		lack(check, CHECK_UNKNOWN, "cannot tell without root", NULL);
	if (err)
		lack_from_error(check, CHECK_BLOCKED, err,
				"lprobe contention --verbose shows the kernel's reason");
	check_waits(examiner, session);
}

static void check_cgroups(struct examiner *examiner)
{
	static const char *const mounts[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
	struct statfs mount;
	const char *found = NULL;
	struct check *check;

	for (size_t i = 0; i < ARRAY_SIZE(mounts) && !found; i++)
		if (!statfs(mounts[i], &mount) && mount.f_type == CGROUP2_SUPER_MAGIC)
			found = mounts[i];
	check = begin(examiner, "cgroup2", "no --cgroup, and no paths in --by cgroup", found);
	if (!found)
		lack(check, CHECK_LIMITED, "not mounted", "mount -t cgroup2 none /sys/fs/cgroup");
}

static void check_debug_files(struct examiner *examiner)
{
	const struct module_list *modules = kernel_modules(examiner->kernel);
	_free_ char *hint = debug_package_hint(kernel_release(examiner->kernel));
	struct check *check =
		begin(examiner, "kernel-debug",
		      "no source lines, inlined copies or local variables, and fewer lock names",
		      "found, and of this build");
	struct module *vmlinux = kernel_module(examiner->kernel, NULL);
	_text_ struct text found = {};
	size_t lacking = 0;

	if (!module_has_debug_file(vmlinux)) {
		text_add(&found, "not found");
		array_for_each(refused, image_refused_files(module_image(vmlinux)))
			text_printf(&found, "; %s", *refused);
		lack(check, CHECK_LIMITED, found.data, hint);
		text_free(&found);
	}
	check = begin(examiner, "module-debug", "the same, in those modules",
		      modules->count < 2 ? "no module is loaded" : "found for every loaded module");
	for (size_t i = 1; i < modules->count; i++)
		if (!module_has_debug_file(modules->items[i]) && lacking++ < 4)
			text_printf(&found, "%s %s", lacking > 1 ? "," : "not found for",
				    module_name(modules->items[i]));
	if (lacking > 4)
		text_printf(&found, " and %zu more", lacking - 4);
	if (lacking)
		lack(check, CHECK_LIMITED, found.data,
		     module_has_debug_file(vmlinux)
			     ? "build them with -g, and name their folder with --symfs"
			     : hint);
}

void doctor_run(struct doctor *doctor, const struct search_paths *paths)
{
	struct examiner examiner = { doctor, paths, kernel_new(paths), NULL, false };

	check_privileges(&examiner);
	check_lockdown(&examiner);
	check_tracefs(&examiner);
	check_probes(&examiner);
	check_perf_events(&examiner);
	check_symbols(&examiner);
	check_types(&examiner);
	check_bpf(&examiner);
	check_cgroups(&examiner);
	check_debug_files(&examiner);
	tracefs_closep(&examiner.tracefs);
	kernel_free(examiner.kernel);
}

void doctor_free(struct doctor *doctor)
{
	array_for_each(check, doctor) {
		free(check->found);
		free(check->hint);
	}
	array_free(doctor);
}
