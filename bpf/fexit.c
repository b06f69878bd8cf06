#include "bpf/fexit.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <string.h>

#include "util/text.h"

/* A descriptor for a module's BTF, or -1. */
static int open_module_btf(const char *module, uint32_t *id)
{
	for (*id = 0; !bpf_btf_get_next_id(*id, id);) {
		_close_ int fd = bpf_btf_get_fd_by_id(*id);
		char name[MODULE_NAME_SIZE + 8] = {};
		struct bpf_btf_info info;
		uint32_t size = sizeof(info);

		memset(&info, 0, sizeof(info));
		info.name = (uintptr_t)name;
		info.name_len = sizeof(name);
		if (fd >= 0 && !bpf_obj_get_info_by_fd(fd, &info, &size) && info.kernel_btf &&
		    str_equal(name, module))
			return take_fd(fd);
	}
	return -1;
}

/* The one function of this name among the types that @btf adds to its base, or 0. */
static uint32_t own_function(const struct btf *btf, const char *name)
{
	const struct btf *base = btf__base_btf(btf);
	uint32_t found = 0;

	for (uint32_t id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		if (!btf_is_func(type) ||
		    strcmp(btf__name_by_offset(btf, type->name_off), name) != 0)
			continue;
		if (found)
			return 0;
		found = id;
	}
	return found;
}

bool fexit_can_find(struct kernel *kernel, const char *symbol)
{
	_array_ struct ksym_list namesakes = {};

	if (symbol)
		kallsyms_named(kernel_kallsyms(kernel), symbol, &namesakes);
	return namesakes.count == 1;
}

struct error *fexit_attach(struct aggregator *aggregator, struct program_copy copy,
			   struct fexit_target target, int *link_fd)
{
	uint32_t btf_id = 0;
	_close_ int btf_fd = target.module ? open_module_btf(target.module, &btf_id) : -1;
	int program;

	if (btf_fd >= 0) {
		struct btf *btf =
			btf__load_from_kernel_by_id_split(btf_id, (struct btf *)target.vmlinux);

		copy.fexit_id = btf ? own_function(btf, target.function) : 0;
		copy.fexit_btf_fd = btf_fd;
		btf__free(btf);
	} else if (!target.module && target.vmlinux) {
		copy.fexit_id = own_function(target.vmlinux, target.function);
	}
	if (!copy.fexit_id)
		return error_new(ERROR_NOT_FOUND, "BTF does not have %s", target.function);
	TRY(aggregator_copy_program(aggregator, &copy, &program));
	*link_fd = bpf_raw_tracepoint_open(NULL, program);
	if (*link_fd < 0)
		return error_errno(-*link_fd, "cannot attach to the exit of %s", target.function);
	return NULL;
}
