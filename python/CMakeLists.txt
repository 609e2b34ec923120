# The Python package's extension module. pip builds it through the root's pyproject.toml. A build with
# tests also lays the whole package out in <build>/python.
if(SKBUILD)
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
elseif(RUMOR_TESTS)
    find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
endif()
if(NOT Python_Development.Module_FOUND)
    return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/rumor)
Python_add_library(rumor_python MODULE native.c watch.c)
target_compile_definitions(rumor_python PRIVATE Py_LIMITED_API=0x030A0000)
# Of the program it takes only the warnings and the live page.
set_target_properties(rumor_node PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(rumor_python PRIVATE rumor_library rumor_node)
target_link_options(rumor_python PRIVATE LINKER:--as-needed
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rumor_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
    install(TARGETS rumor_python LIBRARY DESTINATION rumor COMPONENT python)
    install(TARGETS rumor RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
    file(MAKE_DIRECTORY ${package})
    file(GLOB sources CONFIGURE_DEPENDS rumor/*.py)
    foreach(source ${sources})
        get_filename_component(name ${source} NAME)
        file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
    endforeach()
endif()
