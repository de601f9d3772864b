.PHONY: build demo lint setup test

build: setup
	cargo build

setup:
	@scripts/setup

demo: build
	@scripts/with-tools scripts/demo

test: build
	cargo test

lint:
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
