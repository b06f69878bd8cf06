/* Recordings on disk. */
#pragma once

#include "report/recording.h"
#include "util/error.h"

/* What a reader accepts. The size holds both before and after gzip is undone. */
#define RECORDING_MAX_BYTES (256UL << 20)
#define RECORDING_MAX_DEPTH 64
#define RECORDING_MAX_VALUES 8000000UL
#define RECORDING_MAX_OBJECTS 1000000UL
#define RECORDING_MAX_FRAMES 1024  /* in a stack */
#define RECORDING_MAX_BUCKETS 4096 /* different ones, in a file */
#define RECORDING_MAX_TEXT 65536   /* bytes in a string */

/* Replaces @path in one step. A name that ends in .gz gets a compressed file. */
struct error *recording_save(const struct recording *recording, const char *path);
/* Reads a finished recording, for the caller to free. "-" is standard input. */
struct error *recording_load(const char *path, struct recording **recording);
/* Likewise from the bytes of a file. */
struct error *recording_parse(const void *bytes, size_t size, struct recording **recording);
