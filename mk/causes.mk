# The fixtures of the sampler's tests.
FIXTURES += $(BUILD)/fixtures/diners

$(BUILD)/fixtures/diners: tests/fixtures/diners.c
	mkdir -p $(@D)
	$(CC) -O2 -g -Wall -Wextra $(WERROR) -pthread -o $@ $<
