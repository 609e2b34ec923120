# librumor, shared and static. The components are "library" (what programs load) and "development".
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_library(rumor_library OBJECT journal.c layout.c options.c rumor.c)
target_compile_definitions(rumor_library PRIVATE RUMOR_VERSION="${PROJECT_VERSION}")
target_link_libraries(rumor_library PUBLIC rumor_gossip ZLIB::ZLIB)
foreach(target rumor_base rumor_gossip rumor_library)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(rumor_shared SHARED)
target_link_libraries(rumor_shared PRIVATE rumor_library)
target_link_options(rumor_shared PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
set_target_properties(rumor_shared PROPERTIES
    EXPORT_NAME rumor VERSION 1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH} SOVERSION 1
    LINK_DEPENDS ${exports})

# By name, so that a program that links the archive needs no package files of theirs.
get_filename_component(msgpack ${MSGPACK_LIBRARY} NAME_WE)
string(REGEX REPLACE "^lib" "" msgpack ${msgpack})
set(dependencies zmq sodium uv ${msgpack} z pthread m)
add_library(rumor_static STATIC $<TARGET_OBJECTS:rumor_library> $<TARGET_OBJECTS:rumor_base>
            $<FILTER:$<TARGET_OBJECTS:rumor_gossip>,EXCLUDE,\\.dir/sim/>)
target_link_libraries(rumor_static INTERFACE ${dependencies})
set_target_properties(rumor_static PROPERTIES EXPORT_NAME static)

set_target_properties(rumor_shared rumor_static PROPERTIES OUTPUT_NAME rumor
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Paths in both package files are relative, so an installed tree can be moved.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
file(RELATIVE_PATH prefix_to_include ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN dependencies " -l" dependency_flags)
set(dependency_flags -l${dependency_flags})
configure_file(rumor.pc.in rumor.pc @ONLY)
write_basic_package_version_file(rumor-config-version.cmake COMPATIBILITY AnyNewerVersion)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rumor)
install(TARGETS rumor_shared rumor_static EXPORT rumor-targets
    LIBRARY COMPONENT library NAMELINK_COMPONENT development
    ARCHIVE COMPONENT development
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ../rumor.h TYPE INCLUDE COMPONENT development)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rumor.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
install(EXPORT rumor-targets NAMESPACE rumor:: DESTINATION ${package_folder} COMPONENT development)
install(FILES rumor-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/rumor-config-version.cmake
    DESTINATION ${package_folder} COMPONENT development)

# Built here so that it stays right; users build it with pkg-config.
if(RUMOR_TESTS)
    add_executable(example_regression ${PROJECT_SOURCE_DIR}/examples/regression.c)
    target_include_directories(example_regression PRIVATE ..)
    target_link_libraries(example_regression PRIVATE rumor_shared)
endif()
