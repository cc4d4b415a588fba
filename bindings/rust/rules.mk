# The Rust crate. Cargo fetches the crates that Cargo.lock pins.
rust_build := $(CURDIR)/build-rust
cargo := CARGO_TARGET_DIR="$(rust_build)" TENON_CORE_BUILD="$(rust_build)/core" cargo
crate := --manifest-path bindings/rust/Cargo.toml
# The plug-in needs wgpu optimised, so everything else uses that one build of it.
rust_targets := build --quiet --release --locked --workspace --all-targets $(crate)

.PHONY: rust test-rust-programs lint-rust

rust:
	$(cargo) build --release --locked $(crate)

test-rust-programs:
	@$(cargo) $(rust_targets)

# Clippy runs inside a build, since `cargo clippy` would go through all of wgpu a second time.
lint-rust:
	cargo fmt --all --check $(crate)
	rustfmt --check --edition 2024 tests/released/rust_program.rs
	@echo clippy
	@RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings $(cargo) $(rust_targets)
