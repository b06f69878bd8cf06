/* Asks the servers of DEBUGINFOD_URLS for a debug file. */
#pragma once

/* The path of the file in the client's cache, or NULL. The caller frees it. */
char *debuginfod_download(const char *build_id);
