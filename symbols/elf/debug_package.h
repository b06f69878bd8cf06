/* How to get a kernel's debug files on each distribution. The caller frees the results. */
#pragma once

/* A command, for the system that @os_release, the text of that file, describes. */
char *debug_package_hint_for(const char *os_release, const char *kernel_release);
/* For this machine. */
char *debug_package_hint(const char *kernel_release);
