# What plays the stalls in tests/scenes/.
FIXTURES += $(BUILD)/fixtures/actor

$(BUILD)/fixtures/actor: tests/scenes/actor.c tests/scenes/actor.h
	mkdir -p $(@D)
	$(CC) -O2 -g -Wall $(WERROR) -pthread -o $@ $<
