#include "probe/meaning.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

#include "symbols/dwarf/enumerators.h"
#include "tracefs/record.h"

#define ERRNO_MAX 4095
#define FIRST_KERNEL_ERRNO 512

/* Each value is written as a record's decoder gives it. */
static char *describe_enum(struct type type)
{
	_array_ struct enumerator_list enumerators = {};
	unsigned int spare = (64 - type_size(type) * 8) % 64;
	struct text meaning = {};

	type_enumerators(type, &enumerators);
	array_for_each(each, &enumerators) {
		text_add(&meaning, meaning.length ? "" : "enum,");
		if (type_is_signed(type))
			text_printf(&meaning, "%" PRId64, (int64_t)(each->value << spare) >> spare);
		else
			text_printf(&meaning, "%" PRIu64, each->value << spare >> spare);
		text_printf(&meaning, "=%s,", each->name);
	}
	return meaning.data;
}

char *meaning_of_type(struct type type, bool in_kernel)
{
	struct type target = type_strip(type_target(type_strip(type)));

	if (type_kind(type_strip(type)) != TYPE_POINTER)
		return describe_enum(type);
	return in_kernel && type_kind(target) == TYPE_STRUCT && meaning_is_path(type_name(target))
		       ? xstrdup(type_name(target))
		       : NULL;
}

char *meaning_find(const char *meanings, const char *name)
{
	for (const char *word = meanings; word && *word; word += strcspn(word, " ")) {
		const char *rest = str_after(word += *word == ' ', name);

		if (rest && *rest == ':')
			return xstrndup(rest + 1, strcspn(rest + 1, " "));
	}
	return NULL;
}

bool meaning_is_asked_for(const char *meaning)
{
	return str_equal(meaning, "errno") || str_equal(meaning, "ip") ||
	       str_equal(meaning, "port");
}

bool meaning_is_path(const char *meaning)
{
	return str_equal(meaning, "file") || str_equal(meaning, "dentry") ||
	       str_equal(meaning, "path");
}

bool meanings_have_path(const char *meanings)
{
	_strings_ struct strings words = {};

	strings_split(&words, meanings ?: "", " ");
	return array_any(word, &words,
			 meaning_is_path(strchr(*word, ':') ? strchr(*word, ':') + 1 : NULL));
}

static const char *errno_name(uint64_t number)
{
	/* These never reach a program. */
	static const char *const kernel_names[] = {
		"ERESTARTSYS",
		"ERESTARTNOINTR",
		"ERESTARTNOHAND",
		"ENOIOCTLCMD",
		"ERESTART_RESTARTBLOCK",
		"EPROBE_DEFER",
		"EOPENSTALE",
		"ENOPARAM",
		NULL,
		"EBADHANDLE",
		"ENOTSYNC",
		"EBADCOOKIE",
		"ENOTSUPP",
		"ETOOSMALL",
		"ESERVERFAULT",
		"EBADTYPE",
		"EJUKEBOX",
		"EIOCBQUEUED",
		"ERECALLCONFLICT",
		"ENOGRACE",
	};

	if (number - FIRST_KERNEL_ERRNO < ARRAY_SIZE(kernel_names))
		return kernel_names[number - FIRST_KERNEL_ERRNO];
	return number && number <= ERRNO_MAX ? strerrorname_np((int)number) : NULL;
}

static char *as_errno(struct json_object *value)
{
	uint64_t number = record_number(value);
	const char *name;

	/* Where the type is not known, a whole register is read, though an int fills only half. */
	if (json_object_is_type(value, json_type_string) && number <= UINT32_MAX)
		number = (uint64_t)(int64_t)(int32_t)number;
	name = errno_name(-number);
	return name ? xasprintf("-%s", name) : NULL;
}

static char *as_ip(struct json_object *value)
{
	char text[INET6_ADDRSTRLEN];
	uint8_t bytes[sizeof(struct in6_addr)];
	size_t count = json_count(value);

	for (size_t i = 0; i < count && i < sizeof(bytes); i++)
		bytes[i] = record_number(json_object_array_get_idx(value, i));
	if (count == sizeof(bytes))
		return xstrdup(inet_ntop(AF_INET6, bytes, text, sizeof(text)));
	return xstrdup(inet_ntop(AF_INET, &(uint32_t){ record_number(value) }, text, sizeof(text)));
}

static char *as_enumerator(const char *meaning, struct json_object *value)
{
	_free_ char *key = xasprintf(",%s=", json_object_get_string(value));
	const char *found = strstr(meaning, key);

	return found ? xstrndup(found + strlen(key), strcspn(found + strlen(key), ",")) : NULL;
}

struct json_object *meaning_apply(const char *meaning, struct json_object *value)
{
	_free_ char *text = NULL;

	if (!value || !meaning)
		return NULL;
	if (str_equal(meaning, "port"))
		return json_object_new_uint64(ntohs(record_number(value)));
	if (str_equal(meaning, "errno"))
		text = as_errno(value);
	else if (str_equal(meaning, "ip"))
		text = as_ip(value);
	else
		text = as_enumerator(meaning, value);
	return json_string(text);
}
