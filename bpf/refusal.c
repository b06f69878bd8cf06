#include "bpf/refusal.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tracefs/tracefs.h"
#include "util/file.h"
#include "util/namespaces.h"

static bool has_capability(unsigned int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {};

	return !syscall(SYS_capget, &header, data) &&
	       data[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

struct error *check_bpf_usable(void)
{
	_free_ char *lockdown = kernel_lockdown();

	if (!has_capability(CAP_SYS_ADMIN) &&
	    !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return error_hint(error_failed("measuring needs root (or CAP_BPF and CAP_PERFMON)"),
				  "run it with sudo");
	if (in_user_namespace())
		return error_hint(
			error_failed("the kernel allows no tracing from a user namespace"),
			"run it as the machine's own root");
	TRY(namespaces_check_proc());
	if (str_equal(lockdown, "confidentiality"))
		return error_hint(
			error_new(
				ERROR_UNSUPPORTED,
				"kernel lockdown (confidentiality) keeps BPF from reading the kernel"),
			"boot with lockdown=integrity, under which measuring works");
	if (!file_exists("/sys/kernel/btf/vmlinux"))
		return error_hint(
			error_new(
				ERROR_UNSUPPORTED,
				"this kernel has no BTF (/sys/kernel/btf/vmlinux), which measuring needs"),
			"use a kernel built with CONFIG_DEBUG_INFO_BTF=y; `lprobe add` and `lprobe trace` work without it");
	return NULL;
}

struct error *explain_load_failure(int errnum)
{
	struct error *err = error_errno(errnum, "cannot load the BPF programs");

	if (errnum == EPERM)
		return error_hint(
			err,
			"a security policy or a container may forbid bpf(), or `ulimit -l` is too low");
	/* Without securityfs, this is all that shows of it. */
	if (errnum == EINVAL || errnum == EACCES)
		err = error_hint(
			err,
			"kernel lockdown in confidentiality mode, which dmesg would mention, has this effect");
	if (errnum == ENOMEM || errnum == E2BIG)
		return error_hint(err, "try a smaller --map-scale");
	if (errnum == ENOSYS)
		return error_hint(err, "use a kernel built with CONFIG_BPF_SYSCALL=y");
	return error_hint(err,
			  "lprobe needs Linux 5.10 or later; --verbose shows the kernel's reasons");
}
