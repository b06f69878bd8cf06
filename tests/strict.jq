# Makes jq fail where it would pass a test by default. To jq, null is below every number, so that
# `.mistyped <= 10` is true, and so is `all` of nothing.

# jq compiles `a < b` to `_less(a; b)`, and so on.
def ordered(a; b; test): b as $b | a as $a |
	if ($a | type) == ($b | type) and $a != null then [$a, $b] | test
	else error("\($a | tojson) is compared with \($b | tojson)") end;
def _less(a; b): ordered(a; b; min != .[1]);
def _lesseq(a; b): ordered(a; b; min == .[0]);
def _greater(a; b): ordered(a; b; min != .[0]);
def _greatereq(a; b): ordered(a; b; min == .[1]);
def _notequal(a; b): b as $b | a as $a |
	if ([$a, $b | type] | sort) == ["null", "number"] then error("null is compared with a number")
	else $a == $b | not end;

# For a list that may be empty, say what none of it is.
def none(items; condition): [items | condition | select(.)] == [];
def all(items; condition): [items] |
	if . == [] then error("all() of nothing: use none() if the list may be empty")
	else none(.[]; [condition] | . == [] or any(not)) end;
def all(condition): all(.[]; condition);
def all: all(.);

# For recordings.
def has_lock($name): any(.locks[]; .name == $name);
def lock($name): [.locks[] | select(.name == $name)][0] // error("no lock is named \($name)");
def near($percent; $truth): $truth > 0 and (. - $truth | fabs) * 100 <= $truth * $percent;

# For what an arm64 kernel has no counterpart of, such as a call that takes a spinlock.
def unless_arm64(values): if env.ON_ARM64 then empty else values end;
