# What `cmake --install` gives. The tree may be moved afterwards.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package "${CMAKE_INSTALL_LIBDIR}/cmake/tenon")

set_target_properties(tenon_shared PROPERTIES EXPORT_NAME tenon)
set_target_properties(tenon_static PROPERTIES EXPORT_NAME static)
set(exported tenon_shared)
if(prelinked)
    list(APPEND exported tenon_static)
endif()
install(TARGETS ${exported} EXPORT tenon
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/tenon TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(FILES "${PROJECT_BINARY_DIR}/LICENSE.TRE" "${PROJECT_BINARY_DIR}/LICENSE.MinGW"
    TYPE DOC OPTIONAL)
if(WIN32)
    set(beside_library BIN)
else()
    set(beside_library LIB)
endif()
if(wgpu_folder)
    install(FILES "${PROJECT_BINARY_DIR}/${wgpu_native}" TYPE ${beside_library})
endif()
install(FILES "${plugin}" TYPE ${beside_library} OPTIONAL)
install(FILES "${plugin_licences}" TYPE DOC OPTIONAL)
if(TARGET tenon_tensorrt)
    install(TARGETS tenon_tensorrt LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
if(TARGET tenon_ort)
    # No linker or loader searches this folder, and no real ONNX Runtime lies in it.
    install(TARGETS tenon_ort DESTINATION "${CMAKE_INSTALL_LIBDIR}/tenon-ort")
    install(DIRECTORY "${PROJECT_BINARY_DIR}/ort/" DESTINATION "${CMAKE_INSTALL_LIBDIR}/tenon-ort"
        PATTERN "*onnxruntime.*" EXCLUDE)
endif()
if(TARGET tenon)
    file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set_property(TARGET tenon APPEND PROPERTY
        INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${libraries}")
    install(TARGETS tenon)
endif()

install(EXPORT tenon NAMESPACE tenon:: DESTINATION "${package}" FILE tenon-targets.cmake)
write_basic_package_version_file(generated/tenon-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tenon-config.cmake "${PROJECT_BINARY_DIR}/generated/tenon-config-version.cmake"
    DESTINATION "${package}")

file(RELATIVE_PATH headers "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE loader)
configure_file(cmake/tenon.pc.in generated/tenon.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/generated/tenon.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
