/*
 * What a recorded number stands for. A probe keeps these as words, NAME:MEANING, where MEANING is
 * a type that the user asked for (errno, ip, port), the struct that leads to a path (file, dentry,
 * path), or "enum,VALUE=NAME,...,".
 */
#pragma once

#include "symbols/dwarf/type.h"
#include "util/json.h"

/* What a value of @type means, if the user names no type; or NULL. The caller frees it. */
char *meaning_of_type(struct type type, bool in_kernel);
/* The meaning that the words in @meanings give the argument @name; or NULL. The caller frees it. */
char *meaning_find(const char *meanings, const char *name);
bool meaning_is_asked_for(const char *meaning);
bool meaning_is_path(const char *meaning);
bool meanings_have_path(const char *meanings);
/* @value as it is meant, or NULL if that adds nothing. Only the kernel can tell a path. */
struct json_object *meaning_apply(const char *meaning, struct json_object *value);
