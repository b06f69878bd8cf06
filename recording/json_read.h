/* From a parsed document to a recording. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"
#include "util/json.h"

/* Fails unless @document says that it is a recording, of a version that this build reads. */
struct error *json_check_format(const struct json_object *document);
/* Unknown keys are skipped, absent ones are unknown, and one of the wrong type is an error. */
struct error *json_read_recording(const struct json_object *document, struct recording **recording);
