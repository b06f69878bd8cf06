#include "bpf/attach.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/file.h"

/* The kernel's limit. */
#define FUNCTIONS_MAX 256
/* In the `config` of a uprobe's counter. */
#define SEMAPHORE_SHIFT 32

DEFINE_CLEANUP(struct btf *, btf__free)

static bool fill_info(int fd, struct bpf_prog_info *info)
{
	uint32_t size = sizeof(*info);

	return !bpf_obj_get_info_by_fd(fd, info, &size);
}

bool program_info(int fd, struct bpf_prog_info *info)
{
	memset(info, 0, sizeof(*info));
	return fill_info(fd, info);
}

char *program_tag(const uint8_t *tag)
{
	struct text text = {};

	for (size_t i = 0; i < BPF_TAG_SIZE; i++)
		text_printf(&text, "%02x", tag[i]);
	return text_take(&text);
}

static void add_functions(int fd, struct program_code_list *list)
{
	struct bpf_func_info functions[FUNCTIONS_MAX] = {};
	uint8_t tags[FUNCTIONS_MAX][BPF_TAG_SIZE] = {};
	uint64_t starts[FUNCTIONS_MAX] = {};
	uint32_t sizes[FUNCTIONS_MAX] = {};
	_cleanup_(btf__freep) struct btf *btf = NULL;
	struct bpf_prog_info info;

	memset(&info, 0, sizeof(info));
	info.nr_jited_ksyms = info.nr_jited_func_lens = FUNCTIONS_MAX;
	info.nr_func_info = info.nr_prog_tags = FUNCTIONS_MAX;
	info.jited_ksyms = (uintptr_t)starts;
	info.jited_func_lens = (uintptr_t)sizes;
	info.func_info = (uintptr_t)functions;
	info.func_info_rec_size = sizeof(*functions);
	info.prog_tags = (uintptr_t)tags;
	if (!fill_info(fd, &info))
		return;
	btf = info.btf_id ? btf__load_from_kernel_by_id(info.btf_id) : NULL;
	for (size_t i = 0; i < info.nr_jited_ksyms && i < FUNCTIONS_MAX && starts[i]; i++) {
		const struct btf_type *type = btf && i < info.nr_func_info
						      ? btf__type_by_id(btf, functions[i].type_id)
						      : NULL;
		const char *name = type ? btf__name_by_offset(btf, type->name_off) : info.name;
		_free_ char *tag = program_tag(tags[i]);

		array_push(list, (struct program_code){ starts[i], sizes[i],
							xasprintf("bpf_prog_%s%s%s", tag,
								  *name ? "_" : "", name) });
	}
}

void program_code_list(struct program_code_list *list)
{
	for (uint32_t id = 0; !bpf_prog_get_next_id(id, &id);) {
		_close_ int fd = bpf_prog_get_fd_by_id(id);

		if (fd >= 0)
			add_functions(fd, list);
	}
}

void program_code_list_free(struct program_code_list *list)
{
	array_for_each(code, list)
		free(code->name);
	array_free(list);
}

static struct error *attach_to_counter(int program_fd, struct perf_event_attr *attributes,
				       uint64_t cookie, int *perf_fd)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	_close_ int fd = -1;

	/* The program belongs to the event, not to this counter, which can stay off. */
	attributes->size = sizeof(*attributes);
	attributes->disabled = true;
	fd = (int)syscall(SYS_perf_event_open, attributes, -1, sched_getcpu(), -1,
			  PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return error_errno(errno, "cannot open its event");
	/* A link holds the counter. */
	if (program_fd < 0)
		*perf_fd = take_fd(fd);
	else if (cookie)
		*perf_fd = bpf_link_create(program_fd, fd, BPF_PERF_EVENT, &options);
	else
		*perf_fd = ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) ?: take_fd(fd);
	return *perf_fd < 0 ? error_errno(errno, "cannot attach to its event") : NULL;
}

struct error *program_attach_event(int program_fd, uint64_t event_id, int *perf_fd)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_TRACEPOINT, .config = event_id };

	return attach_to_counter(program_fd, &attributes, 0, perf_fd);
}

struct error *event_arm(uint64_t event_id, int *perf_fd)
{
	return program_attach_event(-1, event_id, perf_fd);
}

bool kernel_has_attach_cookies(void)
{
	return libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie, NULL) > 0;
}

struct error *program_attach_uprobe(int program_fd, struct uprobe_place place, uint64_t cookie,
				    int *perf_fd)
{
	_free_ char *type = file_read_line("/sys/bus/event_source/devices/uprobe/type");
	_free_ char *path = xasprintf("/proc/self/fd/%d", place.file);
	struct perf_event_attr attributes = { .config = place.semaphore << SEMAPHORE_SHIFT,
					      .uprobe_path = (uintptr_t)path,
					      .probe_offset = place.offset };

	if (!type)
		return error_new(ERROR_UNSUPPORTED, "this kernel has no CONFIG_UPROBE_EVENTS");
	attributes.type = strtoul(type, NULL, 10);
	return attach_to_counter(program_fd, &attributes, cookie, perf_fd);
}
