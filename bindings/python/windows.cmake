# The native parts of the wheel for Windows, which is cross-compiled from the build in TENON_BUILT.
set(python "${TENON_DEPS}/python-windows")
add_library(_native MODULE ${sources})
# Python's header finds out that Windows has 64 bits only from MSVC.
target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030B0000 MS_WIN64=)
set_target_properties(_native PROPERTIES C_STANDARD 11 PREFIX "" SUFFIX .pyd)
target_include_directories(_native PRIVATE "${root}/include")
target_include_directories(_native SYSTEM PRIVATE "${python}/include")
target_compile_options(_native PRIVATE -Wall -Wextra $<$<BOOL:${TENON_WERROR}>:-Werror>)
target_link_libraries(_native PRIVATE "${TENON_BUILT}/tenon.lib" "${python}/libs/python3.lib")

# The module and the tool both find the library beside them.
install(TARGETS _native DESTINATION tenon COMPONENT python)
install(FILES "${TENON_BUILT}/libtenon.dll" "${TENON_BUILT}/tenon.exe" DESTINATION tenon
    COMPONENT python)
install(FILES "${TENON_BUILT}/tenon_wgpu.dll" DESTINATION tenon COMPONENT python OPTIONAL)
install(FILES "${TENON_BUILT}/LICENSE.TRE" "${TENON_BUILT}/LICENSE.MinGW"
    "${TENON_BUILT}/tenon_wgpu.licences.txt"
    DESTINATION "${SKBUILD_METADATA_DIR}/licenses" COMPONENT python OPTIONAL)
