"""Builds console programs against the NuGet package, as its users do."""

import os
import shutil

from support import BUILD, DEPS, ROOT, run

SOURCES = ROOT / "bindings" / "csharp"
FEED = BUILD / "nuget"
DOTNET = os.environ.get("DOTNET") or DEPS / "dotnet" / "lib" / "dotnet" / "dotnet"
ENVIRONMENT = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "0",
    "DOTNET_NOLOGO": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}
PROJECT = """<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <OutputType>Exe</OutputType>
    <TargetFramework>net8.0</TargetFramework>
    <Nullable>enable</Nullable>
    <ImplicitUsings>enable</ImplicitUsings>
    <AllowUnsafeBlocks>true</AllowUnsafeBlocks>
    <TreatWarningsAsErrors>true</TreatWarningsAsErrors>
    <RunAnalyzers>false</RunAnalyzers>
    <UseAppHost>false</UseAppHost>
  </PropertyGroup>
  <ItemGroup>
    <PackageReference Include="Tenon" Version="*" />
  </ItemGroup>
</Project>
"""


def dotnet(*arguments, env=None, **options):
    return run(DOTNET, *arguments, env={**ENVIRONMENT, **(env or {})}, **options)


def build_program(scratch, sources, configuration="Debug"):
    """Compiles `sources`, a map of file names to texts, and returns the program's assembly.

    The tests of finalisers need Debug, which inlines nothing: what a method drops is then garbage
    once it returns.
    """
    project = scratch / "project"
    project.mkdir()
    shutil.copy(SOURCES / "nuget.config", project)
    for name, text in {"Program.csproj": PROJECT, **sources}.items():
        (project / name).write_text(text)
    flags = ("--configuration", configuration, "--output", "out", "--disable-build-servers")
    # NuGet's shared cache would keep an older package of the same version.
    cache = {"NUGET_PACKAGES": str(scratch / "packages"), "DOTNET_TieredPGO": "0"}
    dotnet("build", "--source", FEED, *flags, cwd=project, env=cache)
    return project / "out" / "Program.dll"
