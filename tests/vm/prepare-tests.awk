# Turns a bats file into plain bash for one kernel, line for line, in the file `script`, and lists
# the tests that were chosen in `script`.index. Prints their number.
# Variables: kernel, filter (a regular expression for the names), script, and all (whether the
# kernels in parentheses count).
BEGIN { file_kernels = "k61 k612 k73" }

# A "kernels:" line is for the test right below it, or else for the rest of the file.
pending != "" && !/^(@test|#)/ { file_kernels = pending; pending = "" }
/^# kernels: / {
	pending = substr($0, 12)
	if (pending !~ /^(\(?(k510|k61|k612|krt|k73|karm|kshuf|kclang|all)\)?( |$))+$/) {
		print FILENAME ":" FNR ": no such kernels: " pending >"/dev/stderr"
		exit 2
	}
}

/^@test .*\{$/ {
	name = substr($0, 7, length($0) - 8)
	kernels = pending != "" ? pending : file_kernels
	pending = ""
	sub(/all/, "k510 k61 k612 krt k73", kernels)
	if (all)
		gsub(/[()]/, "", kernels)
	else
		gsub(/\([^)]*\)/, "", kernels)
	if (all && kernels ~ /k61/)
		kernels = kernels " karm"
	number++
	if (index(" " kernels " ", " " kernel " ") && name ~ filter) {
		printf "HARNESS_NAMES[%d]=%s HARNESS_FOLDERS[%d]=%d\n", number, name, number, number >(script ".index")
		chosen++
	}
	$0 = "test_" number "() {"
}

{ print >script }
END { print chosen + 0 }
