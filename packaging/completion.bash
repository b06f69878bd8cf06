# shellcheck shell=bash
# Completion for lprobe. `lprobe completion` prints this, then fills in the two tables.

# By command, its options. By "COMMAND OPTION", the kind of its value, or "= CHOICE...".
declare -gA _lprobe_options=() _lprobe_values=()

# Offers the lines of standard input that start with the word. They are never expanded.
_lprobe_offer() {
	local line
	local -A seen=()

	while IFS= read -r line; do
		[[ -n $line && $line == "$word"* && -z ${seen[$line]-} ]] || continue
		seen[$line]=1
		[[ $line =~ ^[[:alnum:]_./:%+-]*$ ]] || printf -v line %q "$line"
		COMPREPLY+=("${line#"$settled"}")
	done
}

_lprobe_offer_words() {
	_lprobe_offer <<<"${1// /$'\n'}"
}

# _lprobe_offer_files [-d]
_lprobe_offer_files() {
	compopt -o filenames 2>/dev/null
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "${1:--f}" -- "$word")
}

# _lprobe_ask KEY COMMAND [ARGUMENT]...: the values of that key in the command's JSON.
_lprobe_ask() {
	"$program" "$2" --json "${@:3}" 2>/dev/null | sed -n "s/^ *\"$1\": \"\\(.*\\)\",\\?\$/\\1/p"
}

# kallsyms needs no root, so this works before sudo has been asked too.
_lprobe_functions() {
	local tag="[${module//-/_}]"

	if [[ -n $in_file ]] || { [[ -n $module ]] && [[ ! -e /sys/module/${module//-/_}/initstate ]]; }; then
		_lprobe_ask name funcs "${target[@]}" -- "$word*"
	else
		awk -v start="$word" -v tag="$tag" '
			$2 ~ /^[tTW]$/ && (tag == "[]" || $4 == tag) && (start == "" || index($3, start) == 1) &&
			$3 !~ /^__(pfx|cfi)_/ { sub(/\..*/, "", $3); print $3 }' /proc/kallsyms
	fi
}

_lprobe_places() {
	if [[ $word == %* && -z $in_file && $command =~ ^(trace|count)$ ]]; then
		sed 's/^/%/' /sys/kernel/tracing/available_events 2>/dev/null
	else
		_lprobe_functions
	fi
}

_lprobe_events() {
	if [[ $word == */* ]]; then
		_lprobe_ask event list --all
	else
		_lprobe_ask event list | sed 's|^lprobe/||'
	fi
}

_lprobe_complete_value() {
	local kind=${_lprobe_values["$command $1"]}

	case $1:$kind in
	*:=*) _lprobe_offer_words "${kind#= }" ;;
	--probes:*) _lprobe_offer < <(_lprobe_events && echo none) ;;
	--caller:*) _lprobe_offer < <(_lprobe_functions) ;;
	-m:* | *:MODULE*)
		if [[ $word == [./~]* || $word == */* ]]; then
			_lprobe_offer_files
		else
			_lprobe_offer < <(cut -d ' ' -f 1 /proc/modules 2>/dev/null)
		fi
		;;
	--by:KEY*) _lprobe_offer_words 'caller task stack' ;;
	--pid:* | *:PID*) _lprobe_offer < <(cd /proc && printf '%s\n' [0-9]* && cat [0-9]*/comm 2>/dev/null) ;;
	*:DIR* | *:FOLDER*) _lprobe_offer_files -d ;;
	-x:* | -k:* | *:FILE* | *:PATH*) _lprobe_offer_files ;;
	esac
}

# Bash breaks words at = and :, which are part of an option or a name here. Sets `words`, and
# `settled` to the start of the last word that bash will not replace.
_lprobe_join_words() {
	local index piece glue=''

	for ((index = 0; index <= COMP_CWORD; index++)); do
		piece=${COMP_WORDS[index]-}
		settled=''
		if [[ $piece == = || $piece =~ ^:+$ ]] && ((index > 2)); then
			words[-1]+=$piece
			settled=${words[-1]} glue=1
		elif [[ -n $glue ]]; then
			settled=${words[-1]} glue=''
			words[-1]+=$piece
		else
			words+=("$piece")
		fi
	done
}

_lprobe() {
	local program=${COMP_WORDS[0]} command=${COMP_WORDS[1]-} module='' in_file='' settled index word
	local -a words=() target=()

	COMPREPLY=()
	_lprobe_join_words
	word=${words[-1]}
	if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
		_lprobe_offer_words "${!_lprobe_options[*]} help --help --version"
		return
	fi
	[[ -n $command && -n ${_lprobe_options[$command]-} ]] || return 0
	for ((index = 2; index < ${#words[@]} - 1; index++)); do
		local option=${words[index]%%=*} value=${words[index + 1]/#\~\//$HOME/}

		[[ ${words[index]} != --*=* ]] || value=${words[index]#*=}
		case $option in
		--) compopt -o default -o bashdefault 2>/dev/null; return 0 ;;
		-m | --module) module=$value target+=(-m "$value") ;;
		-x | --exec | --binary | -k | --vmlinux | -p) in_file=1 target+=("$option" "$value") ;;
		esac
	done
	if [[ $word == --*=* && -n ${_lprobe_values["$command ${word%%=*}"]-} ]]; then
		option=${word%%=*} word=${word#*=} settled=${settled#*=}
		_lprobe_complete_value "$option"
	elif [[ -n ${_lprobe_values["$command ${words[-2]}"]-} ]]; then
		_lprobe_complete_value "${words[-2]}"
	elif [[ $word == -* ]]; then
		_lprobe_offer_words "${_lprobe_options[$command]}"
	else
		case $command in
		add | funcs | lines | vars | trace | count) _lprobe_offer < <(_lprobe_places) ;;
		del | list) _lprobe_offer < <(_lprobe_events) ;;
		report | diff) _lprobe_offer_files ;;
		*) _lprobe_offer_words "${_lprobe_options[$command]}" ;;
		esac
	fi
}

complete -F _lprobe lprobe

