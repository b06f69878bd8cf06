# The program that holds the locks that have no owner field.
FIXTURES += $(BUILD)/fixtures/holding

$(BUILD)/fixtures/holding: tests/fixtures/holding.c
	mkdir -p $(@D)
	$(CC) -O2 -g -fomit-frame-pointer -D_GNU_SOURCE -Wall -Wextra $(WERROR) -pthread -o $@ $<
