# The Python package. `make wheel` leaves it in $(BUILD)/python/dist/.

python_build := $(BUILD)/python
python_tools := $(DEPS)/python-tools
python_pip := $(PYTHON) -m pip --quiet --disable-pip-version-check
python_install := $(python_pip) install --no-deps --no-compile --root-user-action=ignore
python_sources := $(wildcard bindings/python/*/*.[ch])
python_headers = $(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_path('include'))")

define fetch_python_tools
@cmp -s tools/requirements/python.txt "$(python_tools)/requirements.txt" || { \
	rm -rf "$(python_tools)" && \
	$(python_install) --target "$(python_tools)" --requirement tools/requirements/python.txt && \
	cp tools/requirements/python.txt "$(python_tools)/requirements.txt"; }
endef

# It packs the library and the tool that $(BUILD) has. A plain `pip install .` compiles its own.
# auditwheel gives the wheel the oldest manylinux tag that their symbols allow.
define build_wheel
$(fetch_python_tools)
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

.PHONY: wheel test-python-programs lint-python-package bench-python

wheel: all
	$(build_wheel)
	@ls "$(python_build)"/dist/*.whl

# The tests import what the wheel installs, and not the sources.
test-python-programs: test-programs
	$(build_wheel)
	@rm -rf "$(python_build)/site"
	@$(python_install) --target "$(python_build)/site" "$(python_build)"/dist/*.whl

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
