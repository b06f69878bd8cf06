# For a recording, with what the fixtures have said of themselves in $said.

def said($program; $mode): [$said[] | select(.program == $program and .mode == $mode)][0].wait_ns;

# The one lock, other than a GIL, whose first caller matches.
def lock_in($caller):
	[.locks[] | select(.user and .type != "gil" and (.callers[0].function // "" | test($caller)))] |
	if length == 1 then .[0] else error("\(length) locks in \($caller)") end;

def others_in($comm; $caller):
	[.other_waits[] | select(.kind == "futex" and .comm == $comm and (.function // "" | test($caller))).wait_ns] |
	add // 0;
