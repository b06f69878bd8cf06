/* The limit on open files. Each probe being read takes a few, and `trace` one for each CPU. */
#pragma once

void descriptors_allow_many(void);
/* Back to the limit that lprobe was started with. Open descriptors stay open. */
void descriptors_allow_usual(void);
