#include "bpf/slim_btf.h"

#include <errno.h>
#include <string.h>

#include "util/file.h"
#include "util/map.h"

DEFINE_CLEANUP(struct btf *, btf__free)

struct slimmer {
	const struct btf *kernel;
	uint32_t *new_ids; /* by old id; 0 for a type that is left out */
	struct {
		ARRAY_OF(uint32_t);
	} kept; /* the old ids, in the order of the new ones */
};

static bool can_be_root(const struct btf_type *type)
{
	return type->name_off &&
	       (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

static uint32_t keep(struct slimmer *slimmer, uint32_t id)
{
	if (id && !slimmer->new_ids[id]) {
		array_push(&slimmer->kept, id);
		slimmer->new_ids[id] = slimmer->kept.count;
	}
	return slimmer->new_ids[id];
}

/* Makes a copied type refer to the copies of its parts, which are thereby kept. */
static void renumber(struct slimmer *slimmer, struct btf_type *type)
{
	if (btf_is_composite(type)) {
		for (int i = 0; i < btf_vlen(type); i++)
			btf_members(type)[i].type = keep(slimmer, btf_members(type)[i].type);
	} else if (btf_is_array(type)) {
		btf_array(type)->type = keep(slimmer, btf_array(type)->type);
		btf_array(type)->index_type = keep(slimmer, btf_array(type)->index_type);
	} else if (btf_is_ptr(type)) {
		type->type = 0;
	} else if (btf_is_typedef(type) || btf_is_mod(type)) {
		type->type = btf_is_func_proto(btf__type_by_id(slimmer->kernel, type->type))
				     ? 0
				     : keep(slimmer, type->type);
	}
}

static void keep_namesakes(struct slimmer *slimmer, const struct btf *programs)
{
	_cleanup_(map_free) struct map names = {};

	for (uint32_t id = 1; id < btf__type_cnt(programs); id++) {
		const struct btf_type *type = btf__type_by_id(programs, id);
		const char *name = btf__name_by_offset(programs, type->name_off);
		const char *flavour = strstr(name, "___");

		if (can_be_root(type))
			map_add(&names, name, flavour ? (size_t)(flavour - name) : strlen(name));
	}
	for (uint32_t id = 1, count = btf__type_cnt(slimmer->kernel); id < count; id++) {
		const struct btf_type *type = btf__type_by_id(slimmer->kernel, id);
		const char *name = can_be_root(type)
					   ? btf__name_by_offset(slimmer->kernel, type->name_off)
					   : NULL;

		if (name && map_find(&names, name, strlen(name)))
			keep(slimmer, id);
	}
}

static struct error *copy_types(struct slimmer *slimmer, struct btf *slim)
{
	for (size_t i = 0; i < slimmer->kept.count; i++) {
		int id = btf__add_type(slim, slimmer->kernel,
				       btf__type_by_id(slimmer->kernel, slimmer->kept.items[i]));

		if (id < 0)
			return error_errno(-id, "cannot copy the kernel's types");
		renumber(slimmer, (struct btf_type *)btf__type_by_id(slim, id));
	}
	return NULL;
}

struct error *slim_btf_write(const struct btf *kernel, const struct btf *programs, int fd)
{
	_free_ uint32_t *new_ids = xcalloc(btf__type_cnt(kernel), sizeof(*new_ids));
	_cleanup_(btf__freep) struct btf *slim = btf__new_empty();
	struct slimmer slimmer = { .kernel = kernel, .new_ids = new_ids };
	const void *bytes;
	struct error *err;
	uint32_t size;

	if (!slim)
		return error_errno(errno, "cannot copy the kernel's types");
	keep_namesakes(&slimmer, programs);
	err = copy_types(&slimmer, slim);
	array_free(&slimmer.kept);
	TRY(err);
	bytes = btf__raw_data(slim, &size);
	if (!bytes)
		return error_errno(errno, "cannot copy the kernel's types");
	return file_write_fd(fd, "the kernel's types", bytes, size);
}
