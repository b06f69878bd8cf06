# shellcheck shell=bash
# Drives a program in a tmux server of the test's own.

screen_tmux() {
	LC_ALL=C.UTF-8 tmux -S "$BATS_TEST_TMPDIR/tmux$SCREENS" -f /dev/null "$@"
}

# screen_start COLUMNS LINES 'COMMAND'
screen_start() {
	SCREENS=$((${SCREENS:-0} + 1))
	SHELL=/bin/bash screen_tmux new-session -d -x "$1" -y "$2" "trap : INT; modes=\$(stty -g); $3
		echo exit status \$?; [ \"\$(stty -g)\" = \"\$modes\" ] && echo terminal restored; read -r" 3>&-
}

screen_stop() {
	[ -z "${SCREENS:-}" ] || screen_tmux kill-server 2>/dev/null || true
}

screen_keys() {
	screen_tmux send-keys "$@"
}

screen_resize() {
	screen_tmux resize-window -x "$1" -y "$2"
}

screen_text() {
	screen_tmux capture-pane -p
}

screen_matches() {
	[[ $(screen_text) =~ $1 ]]
}

# screen_shows REGEX: waits until it does.
screen_shows() {
	wait_until 90 screen_matches "$1" || fail "$(screen_text)"
}
