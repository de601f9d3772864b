.PHONY: build check-example check-install demo lint setup test

build: setup
	cargo build

setup:
	@scripts/setup

demo: build
	@scripts/with-tools scripts/demo

test: build
	cargo test

check-example: setup
	examples/minilm/check

check-install: setup
	scripts/check-install

lint:
	cargo fmt --check
	cargo fmt --check --manifest-path examples/minilm/Cargo.toml
	cargo clippy --all-targets -- -D warnings
