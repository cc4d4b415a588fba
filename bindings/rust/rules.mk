# The Rust crate. Cargo fetches the crates that Cargo.lock pins.
rust_build := $(CURDIR)/build-rust
cargo := CARGO_TARGET_DIR="$(rust_build)" TENON_CORE_BUILD="$(rust_build)/core" cargo
crate := --manifest-path bindings/rust/Cargo.toml
# The plug-in needs wgpu optimised, so everything else uses that one build of it.
rust_targets := build --quiet --release --locked --workspace --all-targets $(crate)

.PHONY: rust test-rust-programs lint-rust test-bevy

rust:
	$(cargo) build --release --locked $(crate)

test-rust-programs:
	@$(cargo) $(rust_targets)

# Clippy runs inside a build, since `cargo clippy` would go through all of wgpu a second time.
lint-rust:
	cargo fmt --all --check $(crate)
	rustfmt --check --edition 2024 tests/released/rust_program.rs bindings/rust/bevy/src/main.rs \
		bindings/rust/src/ownership/*.rs
	@echo clippy
	@RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings $(cargo) $(rust_targets)

# Bevy 0.20 needs Rust 1.97.1. It takes several minutes to build, so no other target does that.
test-bevy:
	@$(fetch) lavapipe venv
	$(cargo) build --locked --manifest-path bindings/rust/bevy/Cargo.toml
	@$(call pytest,venv) tests/platforms/bevy_cases.py
