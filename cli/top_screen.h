/* The terminal side of `top`: draws a recording, and turns keys into another view of it. */
#pragma once

#include "util/error.h"
#include "views/view.h"

/* What the keys ask of whoever supplies the recordings. */
struct top_controls {
	bool live; /* set by the supplier: pausing and the like mean something */
	bool quit, paused;
	bool since_start; /* not just the last few seconds */
	bool reset;	  /* the supplier clears it */
};

struct top_screen;

/* Takes the terminal over. Until it is closed, the log is held back. */
struct error *top_screen_open(const struct view *view, bool verbose, struct top_screen **screen);
void top_screen_close(struct top_screen *screen);
DEFINE_CLEANUP(struct top_screen *, top_screen_close)

/* @recording must stay valid until another is shown. */
void top_screen_show(struct top_screen *screen, const struct recording *recording);
/* Handles the keys that are waiting, and a change of size. Returns whether there were any. */
bool top_screen_read_keys(struct top_screen *screen, struct top_controls *controls);
void top_screen_draw(struct top_screen *screen, const struct top_controls *controls);
