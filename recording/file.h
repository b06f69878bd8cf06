/* Recordings on disk. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"
#include "util/text.h"

/* What a reader accepts. The size holds both before and after unpacking. */
#define RECORDING_MAX_BYTES (256UL << 20)
#define RECORDING_MAX_DEPTH 64
#define RECORDING_MAX_VALUES 8000000UL
#define RECORDING_MAX_OBJECTS 1000000UL
#define RECORDING_MAX_FRAMES 1024  /* in a stack */
#define RECORDING_MAX_BUCKETS 4096 /* different ones, in a file */
#define RECORDING_MAX_TEXT 65536   /* bytes in a string */

/* Gives the JSON text, and fails unless that reads back. */
struct error *recording_format(const struct recording *recording, struct text *json);
/* The quick part of that check: the text's size, its counts and its strings. */
struct error *recording_check_limits(const struct text *json);
/* Replaces @path with that text in one step. A name that ends in .gz gets a compressed file. */
struct error *recording_save(const struct recording *recording, const char *path);
/* Reads a finished recording, for the caller to free. "-" is standard input. */
struct error *recording_load(const char *path, struct recording **recording);
/* Likewise from the bytes of a file. */
struct error *recording_parse(const void *bytes, size_t size, struct recording **recording);
