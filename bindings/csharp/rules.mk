# The C# package.
#
#   make csharp          Tenon.VERSION.nupkg, in $(BUILD)/nuget/
#   make csharp-windows  the same, with the libraries for Windows too
#   make bench-csharp    times a call beside the same call in C

DOTNET_SDK := dotnet-sdk=8.0.408
dotnet_prefix = $(abspath $(DEPS))/dotnet
dotnet_stamp = $(dotnet_prefix)/.fetched-$(subst =,-,$(DOTNET_SDK))
# Set DOTNET to use an SDK of your own, version 8 or later.
DOTNET ?= $(dotnet_prefix)/lib/dotnet/dotnet
dotnet_needs = $(if $(filter $(dotnet_prefix)/%,$(DOTNET)),$(dotnet_stamp))
dotnet = DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 \
	DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=0 \
	DOTNET_TieredPGO=0 "$(DOTNET)"
export DOTNET

.PHONY: csharp csharp-windows pack-csharp test-csharp-programs lint-csharp format-csharp bench-csharp

# The lock is for lanes of CI that share the folder.
$(dotnet_stamp):
	@command -v micromamba >/dev/null || \
		{ echo "install micromamba, or the .NET 8 SDK and run make DOTNET=dotnet"; exit 1; }
	@echo "Fetching dotnet into $(DEPS)/dotnet"
	@mkdir -p "$(DEPS)"
	@flock "$(DEPS)/.dotnet.lock" sh -c 'test -e "$@" || { micromamba create --yes --quiet \
		--prefix "$(dotnet_prefix)" --override-channels --channel conda-forge $(DOTNET_SDK) \
		>/dev/null && touch "$@"; }'

csharp: all pack-csharp

csharp-windows: csharp_windows := $(abspath build-windows)
csharp-windows: all windows pack-csharp

# Packs the native libraries that are in $(BUILD). The compiler's analysers are the lints.
pack-csharp: $(dotnet_needs)
	@$(fetch) wgpu-licences
	@$(dotnet) pack bindings/csharp/src --configuration Release --verbosity quiet \
		--disable-build-servers -maxCpuCount:1 --artifacts-path "$(BUILD)/csharp" \
		--output "$(BUILD)/nuget" -p:NativeFolder="$(abspath $(BUILD))" \
		-p:LicenceFolder="$(abspath $(DEPS))/wgpu-licences" -p:WindowsFolder="$(csharp_windows)" \
		-p:TreatWarningsAsErrors=$(if $(filter ON,$(WERROR)),true,false)

test-csharp-programs: bridge_headers := tensorrt-headers
test-csharp-programs: test-programs pack-csharp
	@$(fetch) nvrtc tensorrt

lint-csharp: $(dotnet_needs)
	@echo dotnet format
	@$(dotnet) format whitespace bindings/csharp --folder --verify-no-changes
	@$(dotnet) format whitespace tests/released --folder --verify-no-changes
	@! grep -rnE --include='*.cs' '.{101}' bindings/csharp
	@$(fetch) venv-lint
	@"$(linters)/clang-format" --dry-run --Werror bindings/csharp/bench/calls.c

format-csharp: $(dotnet_needs)
	@$(dotnet) format whitespace bindings/csharp --folder

bench-csharp: csharp
	@$(fetch) venv
	@DEPS="$(DEPS)" TENON_BUILD=$(BUILD) PYTHONPATH=tests/support:tests/bindings:tools \
		"$(DEPS)/venv/bin/python" bindings/csharp/bench/calls.py
