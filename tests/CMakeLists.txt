pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

# One Criterion program per source folder: build/<preset>/test_<name>.
function(rumor_add_suite name library)
    add_executable(test_${name} ${ARGN})
    target_link_libraries(test_${name} PRIVATE ${library} PkgConfig::criterion)
    add_test(NAME ${name} COMMAND test_${name})
endfunction()

rumor_add_suite(base rumor_base base/test_base.c)
add_subdirectory(model)
