# ONNX Runtime's C API over Tenon; see docs/switching.md.
#
#   make ort           $(BUILD)/ort/libonnxruntime.so, which `make install` then installs too
#   make test-clients  runs ONNX Runtime's own clients on it; `make test` runs the quick ones
#   make bench-ort     times a call beside the same call to Tenon's C API

# Set it to use headers of your own, from ONNX Runtime 1.31 or later.
ORT_HEADERS ?= $(DEPS)/ort-headers
fetch_clients := $(PYTHON) tools/fetch_clients.py "$(DEPS)"
quick_clients := ort-cpp ort-java
ort_c_files := $(shell find bindings/ort tests/clients -name '*.[ch]' | sort)
build_ort = cmake -S . -B $(BUILD) -DTENON_ORT_HEADERS="$(abspath $(ORT_HEADERS))" >/dev/null && \
	$(compile)
export ORT_HEADERS

# The clients need ONNX Runtime's headers, so lint-ort checks them.
C_FILES := $(filter-out tests/clients/%,$(C_FILES))

.PHONY: ort ort-headers test-ort-programs test-all-clients-programs test-clients lint-ort bench-ort

ort-headers:
	@$(if $(filter $(DEPS)/ort-headers,$(ORT_HEADERS)),$(fetch_clients) ort-headers)

ort: all ort-headers
	@$(build_ort)

test: test-ort-programs
test-ort-programs: test-programs ort-headers
	@$(build_ort)
	@$(if $(SANITIZER),,$(fetch_clients) $(quick_clients))

test-full: test-all-clients-programs
test-all-clients-programs: test-ort-programs $(dotnet_needs)
	@$(fetch_clients) ort-csharp ort-node ort-sherpa

test-clients: test-all-clients-programs
	@$(fetch) lavapipe venv
	@$(call pytest,venv) --full $(wildcard tests/bindings/test_ort_abi*.py) \
		tests/bindings/test_ort_clients.py

lint-tidy: lint-ort
lint-ort: ort-headers
	@$(fetch) venv-lint
	@echo libonnxruntime.so
	@"$(linters)/clang-format" --dry-run --Werror $(ort_c_files) tests/clients/client.cpp
	@"$(linters)/mypy" bindings/ort/table.py
	@$(PYTHON) bindings/ort/table.py $(CC) "$(ORT_HEADERS)" $(BUILD)/ort-lint
	@$(call tidy,$(ort_c_files),-- -std=c11 -D_POSIX_C_SOURCE=200809L -Iinclude -Isrc \
		-Ibindings/ort/src -isystem $(BUILD)/ort-lint -isystem "$(ORT_HEADERS)")

format: format-ort
.PHONY: format-ort
format-ort:
	@$(fetch) venv-lint
	@"$(linters)/clang-format" -i $(ort_c_files) tests/clients/client.cpp

bench-ort: ort
	@$(fetch) venv
	@cd $(BUILD) && PYTHONPATH="$(CURDIR)/tests/support" "$(abspath $(DEPS))/venv/bin/python" -c \
		'import support; support.save_model("g (float[4] x) => (float[4] y) { y = Neg(x) }", "neg.onnx")'
	$(BUILD)/bench_ort_call $(BUILD)/neg.onnx
