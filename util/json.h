/* Shorthands over json-c that keep lprobe's conventions: unknown is null, addresses are hex. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/alloc.h"

DEFINE_CLEANUP(struct json_object *, json_object_put)
#define _json_ _cleanup_(json_object_putp)

/* json-c reports a lack of memory by results that pass for a null, or for nothing at all. */
#define json_object_new_object() ((struct json_object *)allocated(json_object_new_object()))
#define json_object_new_array() ((struct json_object *)allocated(json_object_new_array()))
#define json_object_object_add(...) \
	(json_object_object_add(__VA_ARGS__) ? out_of_memory() : (void)0)
#define json_object_array_add(...) (json_object_array_add(__VA_ARGS__) ? out_of_memory() : (void)0)

/* NULL gives null. Bytes that are not UTF-8 are written as \xNN, so the document stays valid. */
struct json_object *json_string(const char *value);
void json_set_string(struct json_object *object, const char *key, const char *value);
void json_set_number(struct json_object *object, const char *key, uint64_t value);
/* null unless @known. */
void json_set_number_if(struct json_object *object, const char *key, bool known, uint64_t value);
void json_set_address(struct json_object *object, const char *key, uint64_t value);
void json_set_bool(struct json_object *object, const char *key, bool value);
/* These return a new child, which its parent owns. */
struct json_object *json_set_array(struct json_object *object, const char *key);
struct json_object *json_set_object(struct json_object *object, const char *key);
struct json_object *json_push_object(struct json_object *array);

/* NULL, 0 or false when the key is absent or of another type. */
const char *json_get_string(const struct json_object *object, const char *key);
uint64_t json_get_number(const struct json_object *object, const char *key);
bool json_get_bool(const struct json_object *object, const char *key);
struct json_object *json_get_array(const struct json_object *object, const char *key);
/* 0 for anything but an array. */
size_t json_count(const struct json_object *array);

/* The text of @object, which owns it. */
const char *json_format(struct json_object *object, bool pretty);
