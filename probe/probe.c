#include "probe/probe.h"

#include <stddef.h>
#include <string.h>

/*
 * Every string that a probe owns, and its key in the notes. The notes outlive an upgrade, so no
 * key may change. Those of a lock or a probed file are in an object of their own, `extra`.
 */
static const struct text_field {
	const char *key;
	size_t offset;
	bool extra;
} text_fields[] = {
#define FIELD(name)                                        \
	{                                                  \
#name, offsetof(struct probe, name), false \
	}
#define EXTRA(key, name)                                \
	{                                               \
		key, offsetof(struct probe, name), true \
	}
	FIELD(group),
	FIELD(event),
	FIELD(location),
	FIELD(arguments),
	FIELD(signed_fields),
	FIELD(spec),
	FIELD(function),
	FIELD(module),
	FIELD(binary),
	FIELD(symbol),
	FIELD(section),
	FIELD(file),
	FIELD(build_id),
	FIELD(set),
	FIELD(stale_reason),
	FIELD(family),
	FIELD(target),
	FIELD(module_file),
	FIELD(text_fields),
	FIELD(meanings),
	EXTRA("call", lock.call),
	EXTRA("lock", lock.name),
	EXTRA("_base", lock.base),
	EXTRA("_fingerprint", probed_file.fingerprint),
	EXTRA("_process_path", probed_file.process_path),
#undef FIELD
#undef EXTRA
};

static const char *const role_names[LOCK_ROLE_COUNT] = {
	[LOCK_ROLE_LOCK] = "lock",     [LOCK_ROLE_LOCKED] = "locked", [LOCK_ROLE_RETURN] = "return",
	[LOCK_ROLE_UNLOCK] = "unlock", [LOCK_ROLE_RELOCK] = "relock",
};

static char **text_of(const struct probe *probe, size_t field)
{
	return (char **)((const char *)probe + text_fields[field].offset);
}

char *probe_defined_arguments(const struct probe *probe)
{
	_strings_ struct strings words = {};
	struct text defined = {};

	strings_split(&words, probe->arguments ?: "", " ");
	array_for_each(word, &words)
		if (probe->is_return ? !probe->saves_arguments || !strstr(*word, "$arg")
				     : !strstr(*word, "$retval"))
			text_printf(&defined, "%s%s", defined.length ? " " : "", *word);
	return text_take(&defined);
}

char *probe_definition(const struct probe *probe)
{
	_free_ char *arguments = probe_defined_arguments(probe);
	struct text line = {};

	if (!probe->location)
		return NULL;
	text_add(&line, probe->is_return ? "r" : "p");
	if (probe->is_return && probe->kind == KPROBE && probe->return_slots)
		text_printf(&line, "%u", probe->return_slots);
	text_printf(&line, ":%s/%s %s", probe->group, probe->event, probe->location);
	if (*arguments)
		text_printf(&line, " %s", arguments);
	return text_take(&line);
}

bool probe_same_event(const struct probe *a, const struct probe *b)
{
	return str_equal(a->event, b->event) && str_equal(a->group, b->group);
}

void probe_set_text(char **field, const char *value)
{
	char *copy = xstrdup(value);

	free(*field);
	*field = copy;
}

struct probe probe_copy(const struct probe *probe)
{
	struct probe copy = *probe;

	for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
		*text_of(&copy, i) = xstrdup(*text_of(probe, i));
	copy.lock.ends = (struct strings){};
	array_for_each(end, &probe->lock.ends)
		strings_add(&copy.lock.ends, *end);
	return copy;
}

struct probe probe_take(struct probe *probe)
{
	struct probe taken = *probe;

	*probe = (struct probe){};
	return taken;
}

void probe_free(struct probe *probe)
{
	for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
		free(*text_of(probe, i));
	strings_free(&probe->lock.ends);
	*probe = (struct probe){};
}

void probe_list_free(struct probe_list *list)
{
	array_for_each(probe, list)
		probe_free(probe);
	array_free(list);
}

const char *probe_state_name(enum probe_state state)
{
	static const char *const names[] = {
		[PROBE_PLANNED] = "planned",
		[PROBE_DORMANT] = "dormant",
		[PROBE_ACTIVE] = "active",
		[PROBE_STALE] = "stale",
	};

	return names[state];
}

/* Whether it is on a lock or unlock call, and does not only follow one. */
static bool probe_is_lock_call(const struct probe *probe)
{
	return probe->lock.role == LOCK_ROLE_LOCK || probe->lock.role == LOCK_ROLE_UNLOCK ||
	       probe->lock.role == LOCK_ROLE_RELOCK;
}

static void set_lock_keys(struct json_object *object, const struct probe *probe)
{
	if (probe->lock.role)
		json_set_string(object, "role", role_names[probe->lock.role]);
	if (!probe_is_lock_call(probe))
		return;
	json_set_string(object, "call", probe->lock.call);
	json_set_string(object, "lock", probe->lock.name);
	json_set_string(object, "type", wait_type_name(probe->lock.type));
	json_set_string(object, "mode", wait_mode_name(probe->lock.mode));
	json_set_bool(object, "followed", probe->lock.followed);
}

struct json_object *probe_to_json(const struct probe *probe)
{
	_free_ char *event = xasprintf("%s/%s", probe->group, probe->event);
	_free_ char *definition = probe_definition(probe);
	struct json_object *entry = json_object_new_object();

	json_set_string(entry, "event", event);
	json_set_string(entry, "kind", probe->kind == KPROBE ? "kprobe" : "uprobe");
	json_set_bool(entry, "return", probe->is_return);
	json_set_string(entry, "module", probe->module);
	json_set_string(entry, "binary", probe->binary);
	json_set_number_if(entry, "file_offset", probe->kind == UPROBE, probe->file_offset);
	json_set_string(entry, "symbol", probe->symbol);
	json_set_number_if(entry, "offset", probe->symbol, probe->offset);
	json_set_string(entry, "section", probe->section);
	json_set_bool(entry, "inlined", probe->inlined);
	json_set_string(entry, "file", probe->file);
	json_set_number_if(entry, "line", probe->line, probe->line);
	json_set_string(entry, "definition", definition);
	json_set_number(entry, "hits", probe->hits);
	json_set_number(entry, "missed", probe->missed);
	json_set_string(entry, "function", probe->function);
	if (probe->address.value)
		json_set_address(entry, "address", probe->address.value);
	else
		json_set_string(entry, "address", NULL);
	json_set_string(entry, "state", probe_state_name(probe->state));
	json_set_string(entry, "stale_reason", probe->stale_reason);
	json_set_string(entry, "spec", probe->spec);
	json_set_string(entry, "set", probe->set);
	set_lock_keys(entry, probe);
	return entry;
}

static void write_extra(struct json_object *extra, const struct probe *probe)
{
	struct json_object *ends;

	if (probe->kind == UPROBE) {
		json_set_number(extra, "_inode", probe->probed_file.inode);
		json_set_number(extra, "_overlay_birth", probe->probed_file.overlay_birth);
		json_set_number(extra, "_mount_namespace", probe->probed_file.mount_namespace);
		json_set_number(extra, "_pid", probe->probed_file.pid);
	}
	set_lock_keys(extra, probe);
	if (!probe_is_lock_call(probe))
		return;
	json_set_number(extra, "_action", probe->lock.action);
	json_set_bool(extra, "_tail", probe->lock.tail);
	json_set_bool(extra, "_escapes", probe->lock.escapes);
	json_set_address(extra, "_offset", probe->lock.offset);
	ends = json_set_array(extra, "_ends");
	array_for_each(end, &probe->lock.ends)
		json_object_array_add(ends, json_string(*end));
}

static void read_extra(const struct json_object *extra, struct probe *probe)
{
	const struct json_object *ends = json_get_array(extra, "_ends");

	probe->probed_file = (struct probed_file){
		.inode = json_get_number(extra, "_inode"),
		.overlay_birth = json_get_number(extra, "_overlay_birth"),
		.mount_namespace = json_get_number(extra, "_mount_namespace"),
		.pid = json_get_number(extra, "_pid"),
	};
	probe->lock = (struct lock_probe){
		.action = json_get_number(extra, "_action"),
		.type = wait_type_named(json_get_string(extra, "type")),
		.mode = wait_mode_named(json_get_string(extra, "mode")),
		.followed = json_get_bool(extra, "followed"),
		.tail = json_get_bool(extra, "_tail"),
		.escapes = json_get_bool(extra, "_escapes"),
	};
	for (enum lock_role role = 0; role < LOCK_ROLE_COUNT; role++)
		if (str_equal(role_names[role], json_get_string(extra, "role")))
			probe->lock.role = role;
	parse_u64(json_get_string(extra, "_offset") ?: "0", 0, &probe->lock.offset);
	for (size_t i = 0; i < json_count(ends); i++)
		strings_add(&probe->lock.ends,
			    json_object_get_string(json_object_array_get_idx(ends, i)) ?: "");
}

struct json_object *probe_to_note(const struct probe *probe)
{
	struct json_object *note = json_object_new_object();
	struct json_object *extra = json_set_object(note, "extra");

	write_extra(extra, probe);
	/* Not json_set_string(): a path must come back byte for byte. */
	for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
		if (*text_of(probe, i))
			json_object_object_add(text_fields[i].extra ? extra : note,
					       text_fields[i].key,
					       json_object_new_string(*text_of(probe, i)));
	json_set_bool(note, "uprobe", probe->kind == UPROBE);
	json_set_bool(note, "return", probe->is_return);
	json_set_bool(note, "inlined", probe->inlined);
	json_set_bool(note, "call_entry", probe->call_entry);
	json_set_bool(note, "survives_reload", probe->survives_reload);
	json_set_bool(note, "saves_arguments", probe->saves_arguments);
	json_set_bool(note, "awaits_module", probe->awaits_module);
	json_set_number(note, "return_slots", probe->return_slots);
	json_set_number(note, "file_offset", probe->file_offset);
	json_set_number(note, "offset", probe->offset);
	json_set_number(note, "line", probe->line);
	json_set_number(note, "address", probe->address.value);
	json_set_number(note, "load_id", probe->load_id);
	return note;
}

bool probe_from_note(const struct json_object *note, struct probe *probe)
{
	struct json_object *extra = json_object_object_get(note, "extra");

	if (!json_get_string(note, "group") || !json_get_string(note, "event") ||
	    !json_get_string(note, "location"))
		return false;
	*probe = (struct probe){
		.kind = json_get_bool(note, "uprobe") ? UPROBE : KPROBE,
		.is_return = json_get_bool(note, "return"),
		.inlined = json_get_bool(note, "inlined"),
		.call_entry = json_get_bool(note, "call_entry"),
		.survives_reload = json_get_bool(note, "survives_reload"),
		.saves_arguments = json_get_bool(note, "saves_arguments"),
		.awaits_module = json_get_bool(note, "awaits_module"),
		.return_slots = json_get_number(note, "return_slots"),
		.file_offset = json_get_number(note, "file_offset"),
		.offset = json_get_number(note, "offset"),
		.line = (int)json_get_number(note, "line"),
		.address = { json_get_number(note, "address") },
		.load_id = json_get_number(note, "load_id"),
		.own = true,
	};
	read_extra(extra, probe);
	for (size_t i = 0; i < ARRAY_SIZE(text_fields); i++)
		*text_of(probe, i) = xstrdup(
			json_get_string(text_fields[i].extra ? extra : note, text_fields[i].key));
	return true;
}
