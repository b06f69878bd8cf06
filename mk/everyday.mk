# For tests/vm/everyday*.bats. Neither program has frame pointers.
FIXTURES += $(addprefix $(BUILD)/fixtures/,clerk clerk-stripped)

$(BUILD)/fixtures/clerk: tests/fixtures/clerk.c
	mkdir -p $(@D)
	echo "  CC      $<"
	$(CC) -O2 -g -fomit-frame-pointer -D_GNU_SOURCE -Wall $(WERROR) -pthread -o $@ $<

$(BUILD)/fixtures/clerk-stripped: $(BUILD)/fixtures/clerk
	$(CROSS)objcopy --strip-all --remove-section .note.gnu.build-id $< $@
