.PHONY: bench build check-example check-front-ends check-install demo lint setup test

build: setup
	cargo build

setup:
	@scripts/setup

demo: build
	@scripts/with-tools scripts/demo

# With the tests' features from the start, nothing is built twice.
test: setup
	cargo build --all-targets
	cargo test

bench: export MATRIX_BUILD = release
bench: setup
	cargo build --release
	scripts/with-tools bench/counts.py --peers
	scripts/with-tools bench/layers.py
	scripts/with-tools bench/loops.py
	scripts/with-tools bench/native.py
	scripts/with-tools scripts/with-python "onnx onnxruntime" python bench/race_layers.py
	scripts/with-tools scripts/with-python "torch-mlir torch timm transformers onnx onnxruntime" python bench/race_models.py
	scripts/with-tools bench/calls.py
	scripts/with-tools scripts/with-python "numpy networkx" python bench/drivers.py
	scripts/with-tools scripts/with-python iree-base-compiler python bench/compile_time.py

check-example: setup
	cargo build --all-targets
	examples/minilm/check
	examples/llm/check
	scripts/with-tools scripts/with-python "torch-mlir onnx onnxruntime huggingface_hub" python examples/front_ends/from_onnx.py native vulkan

check-front-ends: build
	scripts/with-tools scripts/with-python "torch-mlir torch" python examples/front_ends/from_torch.py native vulkan arm-sme2 ppc-mma
	scripts/with-tools scripts/with-python "torch-mlir jax" python examples/front_ends/from_jax.py native vulkan arm-sme2 ppc-mma

check-install: setup
	scripts/check-install

lint:
	cargo fmt --check
	cargo fmt --check --manifest-path examples/Cargo.toml --package common --package llm --package minilm
	cargo clippy --all-targets -- -D warnings
	scripts/with-python ruff ruff check
	scripts/with-python ruff ruff format --check
	scripts/with-python "mypy numpy" mypy --strict --ignore-missing-imports $$(git ls-files '*.py' ':!lit-tests')
