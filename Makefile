# The front door: each target fetches what it needs into $(DEPS), then drives CMake.
#
#   make            the library, the tool and the examples, in build/
#   make install    installs them under PREFIX
#   make windows    cross-compiles, as do macos and aarch64; test-windows runs under Wine (docs/c.md)
#   make demo       upscales a picture
#   make js         the npm package, in bindings/js/dist/
#   make wheel      the Python package; csharp, rust and ort make theirs (see bindings/*/rules.mk)
#   make web        serves the demo page; PORT=8000 fixes its port
#   make bench-web  times that package beside onnxruntime-web; BENCH="--help" lists the options
#                   bench-operators times single operators beside ONNX Runtime, and takes BENCH too
#   make test       the tests; test-full adds the long ones
#                   TENON_CHROMIUM names the browser, else it is found on PATH or fetched
#                   TENON_FIREFOX names the second browser, else it is fetched
#                   test-models runs just the trained models, the long ones too
#                   test-cuda runs them on an NVIDIA GPU, and test-tensorrt those of TensorRT
#                   test-graphs compares random graphs; GRAPHS="--help" lists the options
#                   test-clients and test-python-clients run ONNX Runtime's clients on Tenon
#                   test-shaders translates the WebGPU kernels for Metal and Direct3D 12
#                   test-platforms runs a quick share of that, test-windows and macos
#                   test-manylinux builds and checks those wheels, and test-bevy that example
#   make coverage   measures which lines and branches of src/ the tests reach; it needs GCC
#   make fuzz       fuzzes each of FUZZ for FUZZ_SECONDS; it needs clang and its libFuzzer
#   make soak       checks that memory is flat over 100,000 runs; SOAK="--help" lists the options
#   make abi        rewrites the packages' declarations of the C API from its headers
#   make lint       checks format, lints, types and layers; format rewrites the sources
#   make clean      removes the builds, and keeps $(DEPS)

DEPS ?= .deps
PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WERROR ?= OFF
# asan (with UBSan) or tsan, each built in a folder of its own.
SANITIZER ?=
BUILD ?= build$(if $(SANITIZER),-$(SANITIZER))
# A folder of TensorRT 8.6, 10, 11 or RTX, to build the bridge for; see docs/tensorrt.md.
TENSORRT ?=
# OFF leaves out the WebGPU plug-in, which is otherwise built where cargo is found; see docs/c.md.
PLUGIN ?= ON
# More arguments for pytest, such as TESTS="tests/ops/test_cases.py -k cpu".
TESTS ?=
# Where the demo page is put together, and its port; 0 takes any that is free.
SITE ?= build-web
PORT ?= 0
PREFIX ?= /usr/local
FUZZ ?= model tensor npy run
FUZZ_SECONDS ?= 1800
CLANG ?= clang
# The files to lint or format.
PYTHON_FILES ?= .
C_FILES ?= $(shell find $(wildcard include src cli examples tests bench bindings/*/core bindings/rust/plugin) -name '*.[ch]' -o -name '*.cpp' | sort)
WEB_FILES ?= "{bench,bindings,demo,tests/released}/**/*.{js,mjs,ts,css,html,json}" eslint.config.js package.json

sanitize_asan := address,undefined
sanitize_tsan := thread
sanitize_fuzz := address,undefined,fuzzer-no-link
generator := $(if $(shell command -v ninja),-G Ninja)
fetch := $(PYTHON) tools/fetch.py "$(DEPS)"
bindgen := PYTHONPATH=tools $(PYTHON) -m bindgen
linters := $(DEPS)/venv-lint/bin
pytest = DEPS="$(DEPS)" TENON_BUILD=$(BUILD) "$(DEPS)/$(1)/bin/python" -m pytest -q $(TESTS)
pytest_under_wine = DEPS="$(DEPS)" TENON_BUILD=$(BUILD) $(PYTHON) tests/windows/wine.py "$(DEPS)" \
	$(dir $(BUILD)) "$(DEPS)/venv/bin/python" -m pytest -q
# An npm that runs make hands its own options down, and these would leave the tools uninstalled.
npm := npm --prefix bindings/js --no-dry-run --no-global
# What the packages' tests need. The sanitizers see none of the packages, so they leave them out.
packages := $(if $(SANITIZER),,$(foreach name,web csharp python rust,test-$(name)-programs))
without_packages := -m "not browser" --ignore tests/bindings \
	--deselect tests/runtime/test_fork.py::test_python_
# Nothing is inlined, not even by the attribute, or a branch would count once for each caller.
# The counters are atomic because threads share them.
coverage_flags := -Og -fno-inline -Dalways_inline=unused --coverage -fprofile-update=atomic
web_dependencies := chromium firefox transformers-js transformers-js-runtime vad-web webnn-chromium
emulated_tests := $(wildcard $(addprefix tests/ops/test_,cases.py conformance.py ops_*.py))
windows_tests := $(emulated_tests) tests/cli tests/windows/windows_cases.py \
	$(addprefix tests/runtime/test_,api.py embedding.py paths.py)
platform_tests := tests/ops/test_cases.py tests/windows/windows_cases.py tests/windows/shader_cases.py \
	$(addprefix tests/runtime/test_,api.py paths.py) --share 10 \
	-k "not (wheel or nuget or onnxruntime_dll or nvrtc or two_hundred or checked or fxc)"
# The native build does not compile these, so it has no flags for them.
foreign_sources := bindings/% src/providers/webnn/% tests/released/% \
	tests/runtime/fork_program.c tests/runtime/mock_machine.c tests/support/device_loss/% \
	tests/providers/tensorrt_shim.c tests/windows/%
# It includes a header that only its test writes.
incomplete_sources := tests/support/dawn_host.c
manylinux_builds := manylinux-x86_64 manylinux-aarch64
js_modules := bindings/js/node_modules/.package-lock.json
js_tools := bindings/js/node_modules/.bin
# The CPU's kernels are compiled once for each instruction set, and --merge-lines counts them once.
gcovr := "$(DEPS)/venv-coverage/bin/gcovr" --merge-lines --merge-mode-functions separate
compile = cmake --build $(BUILD) --parallel $(JOBS)
# $(call tidy,FILES,OPTIONS) checks the sources among FILES.
tidy = printf '%s\n' $(filter %.c %.cpp,$(1)) | xargs -I % -P $(JOBS) "$(linters)/clang-tidy" --quiet % $(2)
# $(call configure,ON,OPTIONS) includes the API tests, and passes any OPTIONS to CMake.
configure = cmake -S . -B $(BUILD) $(generator) -DTENON_DEPS="$(abspath $(DEPS))" \
	-DTENON_TENSORRT="$(abspath $(or $(TENSORRT),$(bridge_headers:%=$(DEPS)/%/rtx)))" \
	-DTENON_SANITIZE=$(sanitize_$(SANITIZER)) -DTENON_WERROR=$(WERROR) -DTENON_TESTS=$(1) \
	-DTENON_PLUGIN=$(PLUGIN) $(2) >/dev/null
# $(call cross_build,SYSTEM,OPTIONS,SUFFIX) builds in build-SYSTEM[SUFFIX]/, with cmake/SYSTEM.cmake.
cross_build = cmake -S . -B build-$(1)$(3) $(generator) --toolchain cmake/$(1).cmake \
	-DTENON_DEPS="$(abspath $(DEPS))" -DTENON_WERROR=$(WERROR) -DTENON_PLUGIN=$(PLUGIN) $(2) \
	>/dev/null && cmake --build build-$(1)$(3) --parallel $(JOBS)
unoptimised := -DCMAKE_BUILD_TYPE=Unoptimised -DTENON_PLUGIN=OFF
build_translator = $(cargo) build --quiet --locked --manifest-path tests/windows/translate/Cargo.toml

# These build the bridge even for those who have no TensorRT of their own.
test-ready test-full test-tensorrt coverage lint-tidy: bridge_headers := tensorrt-headers

export LSAN_OPTIONS := suppressions=$(CURDIR)/tests/support/leaks.supp:print_suppressions=0
export TSAN_OPTIONS := suppressions=$(CURDIR)/tests/support/races.supp
export ASAN_OPTIONS := detect_leaks=1:allocator_may_return_null=1
export UBSAN_OPTIONS := print_stacktrace=1

.PHONY: all demo wasm js test-programs test-web-programs test test-full test-cuda test-models format clean
.PHONY: test-graphs web bench-web bench-operators test-tensorrt install aarch64 test-aarch64
.PHONY: $(manylinux_builds) macos windows windows-ort test-windows-programs test-windows test-shaders
.PHONY: test-platforms macos-share test-windows-share
.PHONY: test-dependencies test-ready coverage coverage-report fuzz soak abi
.PHONY: lint lint-abi lint-layers lint-format lint-python lint-js lint-tidy
.NOTPARALLEL:

all:
	@$(fetch) wgpu stb
	@$(call configure,OFF)
	@$(compile)

demo: all
	$(BUILD)/tenon run demo/upscaler.onnx --input demo/picture.png --png --output-dir $(BUILD)/demo

wasm:
	@$(fetch) zig
	@cmake -S bindings/js/core -B build-wasm $(generator) -DTENON_DEPS="$(abspath $(DEPS))" \
		-DTENON_WERROR=$(WERROR) >/dev/null
	@cmake --build build-wasm --parallel $(JOBS)

$(js_modules): bindings/js/package-lock.json
	$(npm) ci --ignore-scripts --no-audit --no-fund --include=dev --package-lock

js: wasm $(js_modules)
	@$(npm) run --silent bundle

web: js
	@mkdir -p "$(SITE)"
	@cp demo/web/* demo/upscaler.onnx demo/picture.png "$(SITE)"
	@cp bindings/js/dist/tenon.bundle.js bindings/js/dist/*.wasm "$(SITE)"
	@$(PYTHON) -u -m http.server --bind 127.0.0.1 --directory "$(SITE)" $(PORT)

bench-web: js
	@$(fetch) venv
	@DEPS="$(DEPS)" "$(DEPS)/venv/bin/python" bench/web.py $(BENCH)

bench-operators: all
	@$(fetch) venv
	@"$(DEPS)/venv/bin/python" bench/operators.py --library $(BUILD)/libtenon.so $(BENCH)

test-programs:
	@$(fetch) wgpu stb tre cmocka $(bridge_headers)
	@$(call configure,ON)
	@$(compile)

test-web-programs: js
	@$(fetch) $(web_dependencies)

test-dependencies:
	@$(fetch) venv lavapipe nvrtc nvrtc-12 tensorrt

test-ready: test-programs $(packages) test-dependencies

test: test-ready
	@$(call pytest,venv)

test-full: test-programs $(packages)
	@$(fetch) lavapipe nvrtc nvrtc-12 cuda-headers tensorrt venv-full
	@$(call pytest,venv-full) --full

test-cuda: test-programs test-python-programs pack-csharp
	@$(fetch) nvrtc nvrtc-12 venv
	@TENON_TEST_CUDA=1 $(call pytest,venv) -k "cuda and (cuda-net or not csharp)"

test-tensorrt: test-programs
	@$(fetch) nvrtc tensorrt venv
	@TENON_TEST_TENSORRT=1 $(call pytest,venv) -m tensorrt

# It reports even after a failed test, and then fails. coverage-report repeats just the report.
coverage coverage-report: BUILD := build-coverage
# A test that fills the disk would find gcov's complaint among the CLI's messages.
coverage: export GCOV_ERROR_FILE := /dev/null
coverage:
	@$(fetch) wgpu stb tre cmocka $(bridge_headers) lavapipe nvrtc nvrtc-12 tensorrt venv venv-coverage
	@$(call configure,ON,-DCMAKE_BUILD_TYPE=Coverage \
		$(foreach language,C CXX,-DCMAKE_$(language)_FLAGS_COVERAGE="$(coverage_flags)"))
	@$(compile)
	@find $(BUILD) -name '*.gcda' -delete
	@$(call pytest,venv) $(without_packages); status=$$?; \
		$(MAKE) --no-print-directory coverage-report && exit $$status

coverage-report:
	@$(gcovr) $(BUILD) --filter src/ -j $(JOBS) --gcov-suspicious-hits-threshold 0 \
		--gcov-ignore-parse-errors negative_hits.warn_once_per_file \
		--json $(BUILD)/counts.json --json-summary $(BUILD)/summary.json --txt $(BUILD)/lines.txt
	@$(gcovr) --add-tracefile $(BUILD)/counts.json --txt-metric branch --txt $(BUILD)/branches.txt
	@$(PYTHON) tools/coverage_summary.py $(BUILD)/summary.json
	@echo "$(BUILD)/lines.txt and branches.txt list what no test reached."

# What it learns stays in build-fuzz/corpus/, and what it finds goes to build-fuzz/found/.
fuzz: SANITIZER := fuzz
fuzz:
	@$(fetch) wgpu stb cmocka venv
	@CC=$(CLANG) $(call configure,ON)
	@$(compile) --target $(FUZZ:%=fuzz_%)
	@PYTHONPATH=tests:tests/support:tests/ops:tests/compiler:tests/runtime:tools:bench \
		"$(DEPS)/venv/bin/python" tests/fuzz/seeds.py $(BUILD)/seeds
	@mkdir -p $(BUILD)/found $(FUZZ:%=$(BUILD)/corpus/%)
	for name in $(FUZZ); do \
		$(BUILD)/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=25 \
			-mutate_depth=2 -artifact_prefix=$(BUILD)/found/$$name- $(BUILD)/corpus/$$name $(BUILD)/seeds/$$name \
			tests/fuzz/corpus/$$name || exit; \
	done

soak: all
	@$(fetch) venv
	TENON_BUILD=$(BUILD) PYTHONPATH=tests/support:bench \
		"$(DEPS)/venv/bin/python" tests/runtime/soak.py $(SOAK)

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)"

aarch64:
	@$(fetch) wgpu stb
	@$(call cross_build,aarch64)

macos:
	@$(fetch) wgpu stb zig wgpu-macos
	@$(call cross_build,macos)

windows:
	@$(fetch) wgpu stb zig wgpu-windows $(if $(filter ON,$(PLUGIN)),rust-cross)
	@$(call cross_build,windows)

$(manylinux_builds):
	@$(fetch) wgpu stb zig rust-cross
	@$(call cross_build,$@)

windows-ort: windows ort-headers
	@$(call cross_build,windows,-DTENON_ORT_HEADERS="$(abspath $(ORT_HEADERS))")

test-windows-programs: windows-ort
	@$(fetch) cmocka-source
	@$(call cross_build,windows,-DTENON_TESTS=ON)

test-windows test-shaders: BUILD := build-windows/emulated
test-windows: test-windows-programs wheel-windows
	@$(MAKE) --no-print-directory BUILD=build csharp-windows
	@$(fetch) lavapipe nvrtc-windows venv wine
	@$(pytest_under_wine) -p windows.left_out $(or $(TESTS),$(windows_tests))

# FXC and DXC come with Dawn.
test-shaders: test-windows-programs
	@$(fetch) dawn lavapipe venv wine
	@$(build_translator)
	@$(pytest_under_wine) tests/windows/shader_cases.py $(TESTS)

# A share of the three above, as cheaply as can be. The packages and the plug-in are left out.
test-platforms: macos-share test-windows-share

macos-share:
	@$(fetch) wgpu stb zig wgpu-macos
	@$(call cross_build,macos,$(unoptimised),-share)

test-windows-share: BUILD := build-windows-share/emulated
test-windows-share:
	@$(fetch) wgpu stb zig wgpu-windows cmocka-source dawn lavapipe venv wine
	@$(call cross_build,windows,$(unoptimised) -DTENON_TESTS=ON,-share)
	@$(build_translator)
	@$(pytest_under_wine) -p windows.left_out $(platform_tests)

test-aarch64: BUILD := build-aarch64/emulated
test-aarch64: aarch64
	@$(fetch) venv
	@$(call pytest,venv) -m "not library" -k "cpu and not webgpu" $(emulated_tests)

test-models: test-programs
	@$(fetch) lavapipe venv-full
	@$(call pytest,venv-full) --full $(wildcard tests/models/test_trained*.py)

test-graphs: all
	@$(fetch) lavapipe venv
	@DEPS="$(DEPS)" TENON_BUILD=$(BUILD) PYTHONPATH=tests:tests/support \
		"$(DEPS)/venv/bin/python" -m random_graphs $(GRAPHS)

abi:
	@$(bindgen)

lint:
	@$(MAKE) --no-print-directory --keep-going lint-abi lint-layers lint-format lint-python lint-js \
		lint-tidy lint-csharp lint-python-package lint-rust

lint-abi:
	$(bindgen) --check

lint-layers:
	$(PYTHON) tools/check_layers.py

lint-format:
	@$(fetch) venv-lint
	@echo clang-format
	@"$(linters)/clang-format" --dry-run --Werror $(C_FILES)

lint-tidy:
	@$(fetch) wgpu stb cmocka venv-lint $(bridge_headers)
	@$(call configure,ON)
	@echo clang-tidy
	@$(call tidy,$(filter-out $(foreign_sources) $(incomplete_sources),$(C_FILES)),-p $(BUILD))
	@$(call tidy,$(filter $(foreign_sources),$(C_FILES)),-- -std=c11 -Iinclude -Isrc \
		-Iexamples -isystem "$(DEPS)/wgpu")

lint-python:
	@$(fetch) venv-lint
	"$(linters)/ruff" check --quiet $(PYTHON_FILES)
	"$(linters)/ruff" format --quiet --check $(PYTHON_FILES)
	"$(linters)/mypy" $(wildcard bench demo tools)

lint-js: $(js_modules)
	$(js_tools)/prettier --log-level warn --check $(WEB_FILES)
	$(js_tools)/tsc --project bindings/js --noEmit --emitDeclarationOnly false
	$(js_tools)/eslint --max-warnings 0

format: $(js_modules) format-csharp
	@$(fetch) venv-lint
	@$(js_tools)/prettier --log-level warn --write $(WEB_FILES)
	@"$(linters)/clang-format" -i $(C_FILES)
	@"$(linters)/ruff" check --quiet --select I --fix $(PYTHON_FILES)
	@"$(linters)/ruff" format --quiet $(PYTHON_FILES)

clean:
	rm -rf build build-lint build-asan build-tsan build-wasm build-web build-windows build-aarch64 \
		build-macos build-manylinux-* build-*-share build-coverage build-fuzz build-rust bindings/js/dist

include $(wildcard bindings/*/rules.mk)
