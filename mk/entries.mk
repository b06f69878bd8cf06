# For tests/vm/entries.bats. The programs of tests/cli/entries.bats are built by its tests.
FIXTURES += $(BUILD)/fixtures/prlimits

$(BUILD)/fixtures/prlimits: tests/fixtures/prlimits.c
	mkdir -p $(@D)
	echo "  CC      $<"
	$(CC) -O2 -g -D_GNU_SOURCE -Wall $(WERROR) -o $@ $<
