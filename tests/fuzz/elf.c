/* Opens an ELF file, and asks of it what the commands ask: symbols, code, DWARF and lock names. */
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "locks/naming/naming.h"
#include "probe/lock_plan.h"
#include "probe/user_target.h"
#include "symbols/code/insn.h"
#include "symbols/places/line.h"
#include "symbols/values/variable.h"
#include "tests/fuzz/target.h"
#include "util/file.h"

#define MOST_ITEMS 8
#define MOST_INSTRUCTIONS 64

static void visit_type(struct type type, int depth)
{
	_array_ struct member_list members = {};
	_free_ char *name = type_format(type);
	struct member found;

	require(name);
	type_size(type);
	type_length(type);
	type_is_signed(type);
	type_find_member(type, "key", &found);
	type_members(type, &members);
	if (!depth)
		return;
	visit_type(type_target(type), depth - 1);
	for (size_t i = 0; i < MIN(members.count, 3); i++)
		visit_type(members.items[i].type, depth - 1);
}

static void visit_place(const struct place *place)
{
	_array_ struct variable_list variables = {};
	struct location location;
	struct variable variable;
	struct type result;

	require(place->site.offset < place->site.section->size);
	place_is_call_entry(place);
	if (place_result_type(place, &result))
		refused(result_locate(place, &result, (struct bits){ 0, 32 }, &location));
	refused(variables_at(place, &variables));
	variables_global(place, &variables);
	refused(variable_find(place, "shards", &variable));
	for (size_t i = 0; i < MIN(variables.count, MOST_ITEMS); i++) {
		refused(variable_locate(place, &variables.items[i], (struct bits){ 0, 32 },
					&location));
		visit_type(variables.items[i].type, i ? 0 : 2);
	}
}

static void visit_code(struct image *image, struct lock_namer *namer, const struct symbol *function)
{
	struct debuginfo *info = image_debuginfo(image);
	struct site site = function->site;
	struct place place;
	struct insn insn;

	refused(insn_check_boundary(image, function, function->size / 2));
	for (int i = 0; i < MOST_INSTRUCTIONS && insn_read(image, site, &insn); i++) {
		_array_ struct source_frames frames = {};

		if (insn.flow == FLOW_CALL) {
			if (info)
				debuginfo_frames_at(info, site, &frames);
			if (place_at(image, site, &place))
				visit_place(&place);
			lock_namer_name_call(namer, (struct lock_call){ image, site });
		}
		site = site_add(site, insn.size);
	}
}

static void visit_image(struct image *image)
{
	static const struct function_query queries[] = {
		{ .name = "take" },
		{ .name = "ra*", .file = "program.c" },
		{ .name = "work", .plain_walk = true },
	};
	_cleanup_(lock_namer_freep) struct lock_namer *namer = lock_namer_new(NULL);
	size_t count = image_symbol_array(image)->count, functions = 0, objects = 0;
	const struct symbol *symbols = image_symbol_array(image)->items;

	for (size_t i = 0; i < count; i++) {
		image_symbol_at(image, symbols[i].site);
		if (symbols[i].kind == SYMBOL_FUNCTION && functions++ < 3)
			visit_code(image, namer, &symbols[i]);
		if (symbols[i].kind == SYMBOL_OBJECT && objects++ < 3)
			lock_namer_name_global(namer, image,
					       site_add(symbols[i].site, symbols[i].size / 8));
	}
	for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
		_array_ struct place_list places = {};

		refused(places_of_function(image, &queries[i], &places));
		for (size_t j = 0; j < MIN(places.count, 2); j++)
			visit_place(&places.items[j]);
	}
}

/* A target of just one image, which never looks at this machine's kernel. */
struct file_target {
	struct target target;
	struct image *image;
};

static void list_image(struct target *target, _unused_ const struct spec *spec,
		       struct image_list *images)
{
	array_push(images, ((struct file_target *)target)->image);
}

static struct error *allow(_unused_ struct target *target, _unused_ const struct place *place,
			   _unused_ bool is_return)
{
	return NULL;
}

static struct error *locate(_unused_ struct target *target, const struct place *place,
			    struct probe *probe, struct reach *reach)
{
	probe->location = xasprintf("at+%llu", (unsigned long long)site_link(place->site).value);
	reach->by_own_name = true;
	return NULL;
}

static struct error *fetch_static(_unused_ struct target *target,
				  _unused_ const struct place *place, _unused_ struct site site,
				  _unused_ bool address_only, _unused_ struct probe *probe,
				  char **fetch)
{
	*fetch = xstrdup("@0x10");
	return NULL;
}

static void plan_probes(struct target *target, uint64_t choice)
{
	static const char *const specs[] = {
		"take $vars",	    "work shard->next->flags shard->name:string shards[1].key",
		"work:9 $vars",	    "program.c:28",
		"*%return $retval", "work+4 $params",
		"%sample:start",    "chosen",
	};
	_plan_ struct plan plan = {};
	_spec_ struct spec spec = {};

	require(!refused(spec_parse(specs[choice % ARRAY_SIZE(specs)], &spec)));
	if (refused(plan_add_spec(&plan, target, &spec)) ||
	    refused(plan_name_events(&plan, &(struct probe_list){}, false)))
		return;
	/* A name from the file must not be able to start a second tracefs command. */
	array_for_each(event, &plan.events)
		array_for_each(probe, &event->probes)
			require(!strpbrk(probe->arguments ?: "", "\n#"));
}

static const char *no_name(_unused_ void *context, _unused_ struct image *image,
			   _unused_ struct site site)
{
	return NULL;
}

static bool no_wrapper(_unused_ const char *function, _unused_ const char *file)
{
	return false;
}

static void plan_in_module(struct image *image, uint64_t choice)
{
	static const struct target_ops ops = { list_image, target_find_in_images, allow,
					       locate,	   fetch_static,	  NULL };
	struct file_target file = { { .ops = &ops, .name = "input", .elsewhere = true }, image };
	_plan_ struct plan plan = {};

	plan_probes(&file.target, choice);
	refused(plan_add_locks(&plan, &file.target, "*",
			       &(struct lock_labels){ NULL, no_name, no_wrapper }));
}

static void plan_in_program(const uint8_t *data, size_t size, const struct search_paths *paths,
			    uint64_t choice)
{
	_free_ char *path = xasprintf("%s/lprobe-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	_cleanup_(target_freep) struct target *target = NULL;
	_close_ int fd = mkstemp(path);

	require(fd >= 0 && !refused(file_write_fd(fd, path, data, size)));
	if (!refused(user_target_new(path, 0, paths, &target)))
		plan_probes(target, choice);
	unlink(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct search_paths paths;
	_cleanup_(image_freep) struct image *image = NULL;
	_cleanup_(line_ranges_free) struct line_ranges ranges = {};
	struct elf_file *file = NULL;

	unsetenv("DEBUGINFOD_URLS");
	if (refused(elf_file_from_memory("/nonexistent/input", data, size, &file)) ||
	    refused(image_from_file(file, NULL, &paths, &image)))
		return 0;
	visit_image(image);
	refused(lines_of_file(&image, 1, "program.c", &ranges));
	if (image_kind(image) == IMAGE_PROGRAM)
		plan_in_program(data, size, &paths, hash_bytes(data, size));
	else
		plan_in_module(image, hash_bytes(data, size));
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed);
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* Moving bytes breaks every offset behind them, so most changes stay inside one section. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned int seed)
{
	Elf64_Ehdr header = {};
	Elf64_Shdr section = {};
	size_t at;

	memcpy(&header, data, MIN(size, sizeof(header)));
	at = header.e_shoff + seed / 8 % (header.e_shnum ?: 1) * sizeof(section);
	if (seed % 8 == 0 || at > size || size - at < sizeof(section))
		return LLVMFuzzerMutate(data, size, most);
	memcpy(&section, data + at, sizeof(section));
	if (seed % 8 == 1 || !section.sh_size || section.sh_offset > size ||
	    section.sh_size > size - section.sh_offset)
		section = (Elf64_Shdr){ .sh_offset = at, .sh_size = sizeof(section) };
	LLVMFuzzerMutate(data + section.sh_offset, section.sh_size, section.sh_size);
	return size;
}
