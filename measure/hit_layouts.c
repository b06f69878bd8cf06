#include "measure/hit_layouts.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "arch/arch.h"
#include "bpf/fetch_compile.h"
#include "probe/meaning.h"
#include "probe/probed_image.h"
#include "symbols/code/unwind.h"
#include "symbols/user/program.h"
#include "util/log.h"

#define WORD sizeof(uint64_t)
/* A text that waits in a table takes this much, however short it is. */
#define KEPT_TEXT_SIZE 256
#define SHORTEST_ROOM 16
#define CALLER_FRAMES 4
#define STACK_FRAMES 48

/* One of a probe's arguments. */
struct source {
	char *name, *fetch, *meaning;
};

struct sources {
	ARRAY_OF(struct source);
};

struct field_list {
	ARRAY_OF(struct hit_field);
};

/* One layout in the making. */
struct builder {
	const struct hit_request *request;
	const struct hit_filter *filter;
	struct hit_tables *tables;
	struct hit_group *group;
	const struct probe *probe;
	struct fetch_setting setting;
	struct sources sources;
	struct field_list at_entry, at_hit;
	size_t size, recorded;
	uint32_t saved; /* a bit for each argument that is */
};

static void builder_free(struct builder *builder)
{
	array_for_each(source, &builder->sources) {
		free(source->name);
		free(source->fetch);
		free(source->meaning);
	}
	array_free(&builder->sources);
	array_free(&builder->at_entry);
	array_free(&builder->at_hit);
}

/* The number after "NAME:" in one of a probe's lists, or 0. */
static uint64_t noted_number(const char *list, const char *name)
{
	_free_ char *digits = meaning_find(list, name);

	return digits ? strtoull(digits, NULL, 10) : 0;
}

static void read_sources(const struct probe *probe, struct sources *sources)
{
	_strings_ struct strings words = {};

	strings_split(&words, probe->arguments ?: "", " ");
	array_for_each(word, &words) {
		const char *fetch = strchr(*word, '=') ? strchr(*word, '=') + 1 : *word;
		char *name = xstrndup(*word, strcspn(*word, "="));

		array_push(sources,
			   (struct source){ name,
					    noted_number(probe->text_fields, name)
						    ? xasprintf("%.*s:string",
								(int)strcspn(fetch, ":"), fetch)
						    : xstrdup(fetch),
					    meaning_find(probe->meanings, name) });
	}
}

static const struct source *find_source(const struct builder *builder, const char *name)
{
	return array_find(source, &builder->sources, str_equal(source->name, name));
}

static struct error *save_argument(struct builder *builder, size_t index)
{
	_free_ char *text = xasprintf("$arg%zu", index + 1);
	struct hit_field field = { .kind = FIELD_SAVED, .offset = index };

	if (index >= HIT_SAVED_ARGUMENTS)
		return error_new(ERROR_UNSUPPORTED, "only a call's first %d words can be saved",
				 HIT_SAVED_ARGUMENTS);
	if (builder->saved >> index & 1)
		return NULL;
	builder->saved |= 1U << index;
	TRY(fetch_compile(text,
			  &(struct fetch_setting){ .in_program = builder->setting.in_program },
			  &field.fetch));
	array_push(&builder->at_entry, field);
	return NULL;
}

static struct error *compile_source(struct builder *builder, const struct source *source,
				    struct hit_field *field)
{
	uint64_t length = noted_number(builder->probe->text_fields, source->name);

	*field = (struct hit_field){ .room = MIN(length + 1, HIT_TEXT_SIZE), .is_whole = length };
	TRY(fetch_compile(source->fetch, &builder->setting, &field->fetch));
	field->fetch.is_signed |= noted_number(builder->probe->signed_fields, source->name) != 0;
	builder->group->reads_memory |= field->fetch.in_memory && field->fetch.in_program;
	return field->fetch.base == FETCH_SAVED
		       ? save_argument(builder, field->fetch.constant / WORD)
		       : NULL;
}

/* A timed call's arguments are read as it begins. */
static struct field_list *list_for(struct builder *builder, const struct source *source)
{
	return builder->request->slower_ns && !strstr(source->fetch, "$retval") ? &builder->at_entry
										: &builder->at_hit;
}

static bool is_text(const struct hit_field *field)
{
	return field->fetch.is_text || field->kind >= FIELD_FILE;
}

static enum hit_field_kind path_kind(const char *meaning)
{
	return str_equal(meaning, "file")     ? FIELD_FILE
	       : str_equal(meaning, "dentry") ? FIELD_DENTRY
					      : FIELD_PATH;
}

/* Gives a field its place in the record. The format has the fields in the order of their bits. */
static size_t reserve(struct builder *builder, const char *name, const char *type, size_t size)
{
	size_t offset = builder->size;

	record_format_add(builder->group->event.format, name, type, offset, size);
	builder->size += roundup(size, WORD);
	builder->recorded++;
	return offset;
}

static void record_field(struct builder *builder, struct field_list *list, const char *name,
			 const char *type, struct hit_field field)
{
	field.bit = builder->recorded;
	field.offset =
		reserve(builder, name, is_text(&field) ? "string" : type,
			field.fetch.length ? (size_t)field.fetch.length * field.fetch.size : WORD);
	array_push(list, field);
}

/* What the decoder is to make of a number, which the program has extended to a word. */
static const char *decoded_type(const struct source *source, const struct hit_field *field)
{
	const char *colon = strchr(source->fetch, ':');

	if (!colon || field->fetch.length)
		return colon ? colon + 1 : "x64";
	return field->fetch.is_signed ? "s64" : str_starts(colon, ":sym") ? "symbol" : colon + 1;
}

/* A key is a path alone: many files and dentries can have one. */
static struct error *record_source(struct builder *builder, const struct source *source,
				   const char *name)
{
	_free_ char *path = xasprintf("%s" PATH_SUFFIX, name);
	struct field_list *list = list_for(builder, source);
	bool is_path = meaning_is_path(source->meaning);
	struct hit_field field;

	TRY(compile_source(builder, source, &field));
	if (!is_path || !builder->request->keys)
		record_field(builder, list, name, decoded_type(source, &field), field);
	field.kind = path_kind(source->meaning);
	if (is_path)
		record_field(builder, list, path, NULL, field);
	return NULL;
}

static struct hit_field circumstance(enum hit_field_kind kind)
{
	return (struct hit_field){ .kind = kind, .fetch = { .size = WORD, .width = 64 } };
}

/* Where a call leaves it. */
static char *return_address_at_entry(void)
{
	const struct arch *arch = arch_running();

	return arch_has_link_register(arch)
		       ? xasprintf("%%%s", arch_register_name(arch, arch->return_address))
		       : xstrdup("$stack0");
}

/* Where the unwind data has the return address, unless that is still where the call left it. */
static struct error *find_return_address(const struct builder *builder, char **fetch)
{
	_cleanup_(probed_image_close) struct probed_image file = PROBED_IMAGE_NONE;
	const struct arch *arch = arch_running();
	struct frame_layout frame;
	struct site site;

	TRY(probed_image_open(&file, builder->probe, &builder->request->paths));
	if (!program_site_at_offset(file.image, builder->probe->file_offset, &site) ||
	    !frame_layout_at(file.image, site, &frame))
		return error_failed("its file has no unwind data that leads to the caller");
	if (frame.return_address)
		*fetch = xasprintf("%+" PRId64 "(%%%s)", frame.size + frame.return_address,
				   arch_register_name(arch, frame.from_frame_pointer
								    ? arch->frame_pointer
								    : arch->stack_pointer));
	return NULL;
}

/* The program needs that to tell whether the link register has a caller. */
static void describe_function(struct builder *builder)
{
	const struct probe *probe = builder->probe;
	uint64_t size = 0;

	if (!probe->is_return && !probe->is_tracepoint && probe->address.value &&
	    builder->setting.kernel)
		kallsyms_at(kernel_kallsyms(builder->setting.kernel), probe->address, &size);
	builder->group->layout.function_offset = probe->offset;
	builder->group->layout.function_size = size ?: probe->call_entry && !probe->is_return;
}

static struct error *record_stack(struct builder *builder, const char *name, size_t frames)
{
	_free_ char *type = xasprintf("x64[%zu]", frames);

	if (builder->probe->kind == UPROBE)
		return error_hint(error_usage("--by stack is for the kernel"),
				  "in a program, use --by caller, or `lprobe trace --stack`");
	if (builder->group->layout.stack_size)
		return error_usage("--by stack has the caller in it, and is given once");
	builder->group->layout.stack_size = frames * WORD;
	builder->group->layout.stack_offset = reserve(builder, name, type, frames * WORD);
	builder->tables->settings.has_stacks = true;
	if (arch_has_link_register(arch_running()))
		describe_function(builder);
	return NULL;
}

/* An inlined copy needs nothing: its caller is the function that it lies in. */
static struct error *record_caller(struct builder *builder, const char *name)
{
	const struct probe *probe = builder->probe;
	_free_ char *process = xasprintf("%s" PROCESS_SUFFIX, name), *fetch = NULL;
	struct hit_field field = {};

	if (probe->inlined)
		return NULL;
	if (!probe->call_entry && !probe->is_return && probe->kind == KPROBE)
		return record_stack(builder, name, CALLER_FRAMES);
	if (!probe->call_entry && !probe->is_return)
		TRY(find_return_address(builder, &fetch));
	/* The last kprobe to be placed runs first, before a return probe has changed the stack. */
	builder->group->needs_own_event |= probe->kind == KPROBE && !probe->is_return;
	fetch = fetch ?: return_address_at_entry();
	TRY(fetch_compile(fetch, &builder->setting, &field.fetch));
	/* The bits above may be a signature, which differs with the stack's depth. */
	if (probe->kind == UPROBE)
		field.fetch.width = arch_running()->address_bits();
	record_field(builder, probe->is_return ? &builder->at_entry : &builder->at_hit, name, "x64",
		     field);
	if (probe->kind == UPROBE)
		record_field(builder, &builder->at_hit, process, "x64",
			     circumstance(FIELD_PROCESS));
	return NULL;
}

static const struct source comm_source = { "comm", "$comm", NULL };

static struct error *record_key(struct builder *builder, const struct count_key *key)
{
	const struct source *source =
		find_source(builder, key->field) ?: find_source(builder, key->word);
	_free_ char *comm = xasprintf("%s" COMM_SUFFIX, key->field), *others = NULL;
	char **meanings = &builder->group->event.meanings;

	if (key->kind == KEY_STACK)
		return record_stack(builder, key->field, STACK_FRAMES);
	if (key->kind == KEY_CALLER)
		return record_caller(builder, key->field);
	if (key->kind == KEY_TASK) {
		record_field(builder, &builder->at_hit, key->field, "u64",
			     circumstance(FIELD_TASK));
		return record_source(builder, &comm_source, comm);
	}
	/* Planning has told of the copies of a SPEC that lack it. */
	if (!source)
		return str_equal(builder->probe->group, builder->request->own_group) ||
				       builder->probe->family
			       ? NULL
			       : error_usage("it was placed without an argument %s", key->word);
	others = take(*meanings);
	*meanings = xasprintf("%s:%s %s", key->field, source->meaning ?: "", others ?: "");
	return record_source(builder, source, key->field);
}

static struct error *unknown_field(const struct builder *builder, const char *name)
{
	_text_ struct text names = {};

	array_for_each(source, &builder->sources)
		if (!str_starts(source->name, "by_"))
			text_printf(&names, "%s, ", source->name);
	return error_hint(error_usage("the filter tests %s, which is not among its ARGs", name),
			  "it can test %scomm, cpu and common_pid, with == != < > & ~ && and ||",
			  text_string(&names));
}

static struct error *add_test(struct builder *builder, const struct comparison *comparison)
{
	const char *name = comparison->field;
	const struct source *source = find_source(builder, name)
					      ?: !strcasecmp(name, "comm") ? &comm_source
									   : NULL;
	size_t number = comparison - builder->filter->items;
	struct hit_field field;

	if (source)
		TRY(compile_source(builder, source, &field));
	else if (!strcasecmp(name, "cpu") || str_equal(name, "common_pid"))
		field = circumstance(strcasecmp(name, "cpu") ? FIELD_GLOBAL_TID : FIELD_CPU);
	else
		return unknown_field(builder, name);
	if (field.fetch.length)
		return error_usage("%s is an array, which a filter cannot test", name);
	if (source && meaning_is_path(source->meaning) && !comparison_is_numeric(comparison))
		field.kind = path_kind(source->meaning);
	field.is_test = true;
	field.bit = number;
	field.room = field.is_whole ? field.room : HIT_TEXT_SIZE;
	array_push(source ? list_for(builder, source) : &builder->at_hit, field);
	return comparison_compile(comparison, is_text(&field), &builder->tables->tests[number]);
}

static size_t count_texts(const struct field_list *list)
{
	size_t count = 0;

	array_for_each(field, list)
		count += is_text(field) && !field->is_test;
	return count;
}

/* Gives each text @room at most, and moves the fields to the table. Returns what the texts take. */
static size_t store_fields(struct builder *builder, const struct field_list *list, size_t room,
			   struct field_range *range)
{
	struct hit_tables *tables = builder->tables;
	size_t size = 0;

	*range = (struct field_range){ tables->fields.count, list->count };
	array_for_each(field, list) {
		if (is_text(field) && !field->is_test) {
			if (field->fetch.base == FETCH_COMM)
				*field = (struct hit_field){ field->fetch, field->offset, COMM_SIZE,
							     .bit = field->bit, .is_whole = true };
			field->is_whole &= field->room <= room;
			field->room = field->is_whole ? field->room : room;
			size += field->room;
		}
		tables->settings.has_fields = true;
		tables->settings.has_paths |= field->kind >= FIELD_FILE;
		array_push(&tables->fields, *field);
	}
	return size;
}

static struct error *finish_layout(struct builder *builder)
{
	const struct hit_request *request = builder->request;
	struct hit_settings *settings = &builder->tables->settings;
	struct hit_layout *layout = &builder->group->layout;
	size_t texts = count_texts(&builder->at_entry) + count_texts(&builder->at_hit);
	size_t room = request->keys || request->slower_ns ? KEPT_TEXT_SIZE : HIT_TEXT_SIZE;
	size_t size = layout->fixed_size = builder->size;

	if (builder->recorded > HIT_FIELDS || size + texts * SHORTEST_ROOM > HIT_SIZE - WORD ||
	    builder->at_entry.count > HIT_FIELDS + HIT_TESTS)
		return error_new(ERROR_UNSUPPORTED,
				 "here a hit has up to %d arguments, in %d bytes", HIT_FIELDS,
				 HIT_SIZE);
	room = MIN(room, (HIT_SIZE - WORD - size) / MAX(texts, 1));
	size += store_fields(builder, &builder->at_entry, room, &layout->at_entry);
	if (request->slower_ns || builder->at_entry.count)
		settings->call_size = MAX(settings->call_size, offsetof(struct hit_record, header) +
								       roundup(size, WORD));
	size += store_fields(builder, &builder->at_hit, room, &layout->at_hit);
	if (request->keys)
		settings->key_size = MAX(settings->key_size, roundup(size, WORD));
	return NULL;
}

static struct error *await_module(struct hit_tables *tables, const struct probe *probe,
				  struct hit_layout *layout)
{
	struct awaited_module *module =
		array_find(known, &tables->modules, str_equal(known->name, probe->module));
	size_t size = MIN(strlen(probe->build_id) / 2, sizeof(module->build_id));

	if (!module && tables->modules.count == MODULES_AWAITED)
		return error_failed("up to %d modules can be waited for", MODULES_AWAITED);
	module = module ?: array_push(&tables->modules, (struct awaited_module){});
	snprintf(module->name, sizeof(module->name), "%s", probe->module);
	for (size_t i = 0; i < size; i++) {
		const char digits[] = { probe->build_id[2 * i], probe->build_id[2 * i + 1], '\0' };

		((uint8_t *)module->build_id)[i] = strtoul(digits, NULL, 16);
	}
	module->build_id_words = size / sizeof(*module->build_id);
	layout->module = 1 + (module - tables->modules.items);
	return NULL;
}

static struct error *build_layout(struct builder *builder)
{
	const struct hit_request *request = builder->request;
	const struct probe *probe = builder->probe;
	struct hit_group *group = builder->group;

	group->layout.in_program = probe->kind == UPROBE;
	group->layout.in_tracepoint = probe->is_tracepoint;
	if (probe->awaits_module && probe->build_id)
		TRY(await_module(builder->tables, probe, &group->layout));
	read_sources(probe, &builder->sources);
	array_for_each(comparison, builder->filter)
		TRY(add_test(builder, comparison));
	if (request->keys) {
		array_for_each(key, request->keys)
			TRY(record_key(builder, key));
	} else {
		group->event.meanings = xstrdup(probe->meanings);
		array_for_each(source, &builder->sources)
			TRY(record_source(builder, source, source->name));
	}
	return finish_layout(builder);
}

char *shown_event_name(const struct probe *probe, const char *own_group)
{
	return xasprintf("%s/%s", str_equal(probe->group, own_group) ? PROBE_GROUP : probe->group,
			 probe->event);
}

/* Equal for the places that can share a layout. */
static char *group_key(const struct hit_request *request, const struct probe *probe)
{
	bool by_caller = request->keys && array_any(key, request->keys, key->kind == KEY_CALLER);
	const char *caller = !by_caller || probe->call_entry || probe->is_return ? ""
			     : probe->inlined					 ? probe->symbol
										 : probe->location;

	return xasprintf("%s/%s\n%s\n%s\n%s\n%" PRIx64, probe->group, probe->event,
			 probe->arguments ?: "", caller ?: "",
			 probe->awaits_module ? probe->module : "",
			 probe->kind == UPROBE ? probe->load_id : 0);
}

static bool lacks_tested_argument(const struct probe *probe, const struct hit_filter *filter)
{
	_free_ char *words =
		xasprintf(" %s comm= cpu= COMM= CPU= common_pid=", probe->arguments ?: "");

	array_for_each(comparison, filter) {
		_free_ char *word = xasprintf(" %s=", comparison->field);

		if (!strstr(words, word))
			return true;
	}
	return false;
}

/* Why a place is left out, or NULL. */
static const char *reason_to_skip(const struct hit_request *request,
				  const struct hit_filter *filter, const struct probe *probe)
{
	if (probe->family && lacks_tested_argument(probe, filter))
		return "its copies lack an argument of the filter";
	if (request->slower_ns && !probe->call_entry &&
	    !str_equal(probe->group, request->own_group))
		return "only a function's entry can be timed";
	return NULL;
}

static void make_groups(const struct hit_request *request, const struct hit_filter *filter,
			struct hit_tables *tables)
{
	_cleanup_(map_free_values) struct map indexes = {}, sizes = {};

	array_for_each(probe, request->probes) {
		_free_ char *key = group_key(request, probe),
			    *name = shown_event_name(probe, request->own_group);
		_free_ char *event = xasprintf("%s/%s", probe->group, probe->event);
		size_t *after = map_get_or_new_string(&indexes, key, sizeof(*after));
		size_t *places = map_get_or_new_string(&sizes, event, sizeof(*places));
		const char *reason = reason_to_skip(request, filter, probe);

		++*places;
		if (reason)
			log_warning("%s is left out: %s", name, reason);
		if (!reason && !*after) {
			array_push(&tables->groups,
				   (struct hit_group){
					   .event = { take(name),
						      record_format_new(tables->groups.count),
						      .has_header = true,
						      .is_timed = request->slower_ns } });
			*after = tables->groups.count;
		}
		if (!reason)
			array_push(&tables->groups.items[*after - 1], probe);
	}
	array_for_each(group, &tables->groups) {
		_free_ char *event =
			xasprintf("%s/%s", group->items[0]->group, group->items[0]->event);

		group->needs_own_event = *(size_t *)map_get_string(&sizes, event) != group->count;
	}
}

struct error *hit_tables_make(const struct hit_request *request, struct kernel *kernel,
			      struct hit_tables *tables)
{
	_cleanup_(hit_filter_free) struct hit_filter filter = {};

	if (request->filter)
		TRY(hit_filter_parse(request->filter, &filter));
	make_groups(request, &filter, tables);
	if (!tables->groups.count || tables->groups.count > UINT16_MAX)
		return error_failed("there are %s probes to read",
				    tables->groups.count ? "too many" : "no");
	array_for_each(group, &tables->groups) {
		const struct probe *probe = group->items[0];
		_cleanup_(builder_free) struct builder builder = {
			request,
			&filter,
			tables,
			group,
			probe,
			{ probe->kind == KPROBE ? kernel : NULL, probe->kind == UPROBE,
			  probe->is_return },
			.size = sizeof(struct hit_header),
		};
		struct error *err = build_layout(&builder);

		if (err)
			return error_wrap(err, "cannot read %s", group->event.name);
	}
	tables->settings.slower_ns = request->slower_ns;
	tables->settings.module_count = tables->modules.count;
	tables->settings.has_tests = filter.count != 0;
	memcpy(tables->settings.verdicts, filter.verdicts.bits, sizeof(filter.verdicts.bits));
	return NULL;
}

void hit_tables_free(struct hit_tables *tables)
{
	array_for_each(group, &tables->groups) {
		traced_event_free(&group->event);
		array_free(group);
	}
	array_free(&tables->groups);
	array_free(&tables->fields);
	array_free(&tables->modules);
}
