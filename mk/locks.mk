.PHONY: locks-long-deps

test-long: locks-long-deps

locks-long-deps: deps
	scripts/install-packages scripts/packages.d/locks.extra
