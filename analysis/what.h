/* What a lock guards, in the words that its user knows it by. */
#pragma once

#include "bpf/objects.h"

/* A path, a socket's addresses, a process or a device. NULL for NULL. The caller frees it. */
char *what_text(const struct guarded_object *object);
