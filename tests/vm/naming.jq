# Judges one workload's recording by tests/fixtures/load.key, which is $key. It prints one of:
#   right RANK   the key's functions waited for the key's lock, which first has this place in the report
#   wrong ...    one of them is said to have waited for a lock that it does not take
#   unseen ...   no such wait has a name
def matches($pattern): test("^(\($pattern))$");

[$key | split("\n")[] | [scan("\\S+")] | select(.[0] == $workload)] as $answers |
if ($answers | map(length >= 3)) != [true] then error("the key has no answer for \($workload)") else . end |
$answers[0] as [$_, $functions, $lock, $others] |
[.locks[] | select(.named_by | IN("hint", "address") | not) |
	{ name, function: (.callers[].function | values | select(matches($functions))) }] as $waits |
($waits | map(select(.name | matches($lock)))) as $right |
# The slow path of any sleeping lock takes the scheduler's, to lend a priority or to wake a task.
($waits - $right | map(select(.name | matches("runqueues\\.__lock|task_struct\\.pi_lock|\($others // "")") | not))) as $wrong |
if $wrong != [] then "wrong \($wrong | map("\(.name) in \(.function)") | unique | join(", "))"
elif $right != [] then "right \(.locks | map(.name | matches($lock)) | index(true) + 1)"
else "unseen among \([.locks[:8][] | "\(.name) in \(.callers[0].function)"] | join(", "))" end
