# The saved snapshot that tests/unit/saved_snapshot.c analyses.
FIXTURES += $(BUILD)/fixtures/snapshot/snapshot.json

$(BUILD)/fixtures/snapshot/snapshot.json: tests/fixtures/snapshot.tar.xz
	rm -rf $(@D)
	mkdir -p $(@D)
	tar -xmf $< -C $(@D) --no-same-owner
