# The Python package. `make wheel` leaves it in $(BUILD)/python/dist/. `make wheel-SYSTEM` cross-compiles
# one into build-SYSTEM/python/dist/, for windows, manylinux-x86_64 or manylinux-aarch64.

python_build := $(BUILD)/python
python_tools := $(DEPS)/python-tools
python_pip := $(PYTHON) -m pip --quiet --disable-pip-version-check
python_install := $(python_pip) install --no-deps --no-compile --root-user-action=ignore
python_sources := $(wildcard bindings/python/*/*.[ch])
python_headers = $(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_path('include'))")

# $(call fetch_packages,FOLDER,NAME) installs exactly those of tools/requirements/NAME.txt.
define fetch_packages
@cmp -s tools/requirements/$(2).txt "$(1)/requirements.txt" || { \
	rm -rf "$(1)" && \
	$(python_install) --target "$(1)" --requirement tools/requirements/$(2).txt && \
	cp tools/requirements/$(2).txt "$(1)/requirements.txt"; }
endef

# It packs the library and the tool that $(BUILD) has. A plain `pip install .` compiles its own.
# auditwheel gives the wheel the oldest manylinux tag that their symbols allow.
define build_wheel
$(call fetch_packages,$(python_tools),python)
@$(fetch) wgpu-licences
@rm -rf "$(python_build)/dist" "$(python_build)/untagged"
@PYTHONPATH="$(abspath $(python_tools))" $(python_pip) wheel . --no-deps --no-build-isolation \
	--wheel-dir "$(python_build)/untagged" --config-settings build-dir="$(python_build)/native" \
	--config-settings cmake.define.TENON_BUILT="$(abspath $(BUILD))" \
	--config-settings cmake.define.TENON_LICENCES="$(abspath $(DEPS))/wgpu-licences" \
	--config-settings cmake.define.TENON_WERROR=$(WERROR)
@PYTHONPATH="$(abspath $(python_tools))" PATH="$(abspath $(python_tools))/bin:$$PATH" $(PYTHON) \
	-m auditwheel repair --wheel-dir "$(python_build)/dist" "$(python_build)"/untagged/*.whl \
	2>"$(python_build)/audit.log" || { cat "$(python_build)/audit.log"; exit 1; }
endef

# $(call cross_wheel,SYSTEM,PLATFORM) packs what build-SYSTEM/ has, and tags it for PLATFORM.
define cross_wheel
$(call fetch_packages,$(python_tools),python)
@rm -rf build-$(1)/python/dist
@PYTHONPATH="$(abspath $(python_tools))" _PYTHON_HOST_PLATFORM=$(2) $(python_pip) wheel . \
	--no-deps --no-build-isolation --wheel-dir build-$(1)/python/dist \
	--config-settings build-dir=build-$(1)/python/native \
	--config-settings cmake.toolchain-file="$(abspath cmake/$(1).cmake)" \
	--config-settings cmake.define.TENON_DEPS="$(abspath $(DEPS))" \
	--config-settings cmake.define.TENON_BUILT="$(abspath build-$(1))" \
	--config-settings cmake.define.TENON_WERROR=$(WERROR) --config-settings install.strip=false
@ls build-$(1)/python/dist/*.whl
endef

.PHONY: $(manylinux_builds:%=wheel-%) test-manylinux
.PHONY: wheel wheel-windows test-python-programs test-python-clients lint-python-package bench-python

wheel: all
	$(build_wheel)
	@ls "$(python_build)"/dist/*.whl

wheel-windows: windows
	@$(fetch) python-windows
	$(call cross_wheel,windows,win-amd64)

$(manylinux_builds:%=wheel-%): wheel-manylinux-%: manylinux-%
	$(call cross_wheel,manylinux-$*,manylinux_2_28-$*)

test-manylinux: $(manylinux_builds:%=wheel-%)
	@$(fetch) lavapipe qemu venv
	@$(call pytest,venv) tests/platforms/manylinux_cases.py

# The tests import what the wheel installs, and not the sources.
test-python-programs: test-programs
	$(build_wheel)
	@rm -rf "$(python_build)/site"
	@$(python_install) --target "$(python_build)/site" "$(python_build)"/dist/*.whl

# Packages that depend on ONNX Runtime, run on it and then on Tenon. CLIENTS="-k magika" picks some.
test-python-clients: test-python-programs
	@$(fetch) lavapipe venv-full
	$(call fetch_packages,$(DEPS)/python-clients,python_clients)
	@$(call pytest,venv-full) tests/python_clients/compare_clients.py $(CLIENTS)

bench-python: test-python-programs
	@$(fetch) venv
	@$(CC) -O2 -Iinclude bindings/python/bench/call.c "$(BUILD)/libtenon.a" -lm -ldl -pthread \
		-o "$(python_build)/bench"
	@PYTHONPATH="$(python_build)/site:$(python_tools)" "$(DEPS)/venv/bin/python" \
		bindings/python/bench/call.py "$(python_build)/bench"

# lint-python runs ruff on the package too.
lint-python-package:
	@$(fetch) venv-lint
	"$(linters)/mypy" bindings/python
	@"$(linters)/clang-format" --dry-run --Werror $(python_sources)
	@$(call tidy,$(python_sources),-- -std=c11 -Iinclude -isystem "$(python_headers)" \
		-DPy_LIMITED_API=0x030B0000)
