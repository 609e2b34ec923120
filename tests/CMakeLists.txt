pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)

add_custom_target(suites)

# One Criterion program per source folder: build/<preset>/test_<name>.
function(rumor_add_suite name library)
    add_executable(test_${name} ${ARGN})
    target_link_libraries(test_${name} PRIVATE ${library} PkgConfig::criterion)
    add_test(NAME ${name} COMMAND test_${name})
    set_tests_properties(${name} PROPERTIES LABELS suite)
    add_dependencies(suites test_${name})
endfunction()

rumor_add_suite(base rumor_base base/test_base.c)
add_subdirectory(model)
rumor_add_suite(gossip rumor_gossip
    gossip/test_budget.c gossip/test_loops.c gossip/test_membership.c gossip/test_net.c
    gossip/test_sim.c gossip/test_summaries.c gossip/test_codec.c gossip/test_traffic.c
    gossip/test_learning.c gossip/test_outages.c gossip/test_best.c gossip/test_identity.c
    gossip/test_reach.c
    gossip/test_visitors.c gossip/test_weights.c gossip/test_wire.c)
rumor_add_suite(node rumor_node node/test_saved.c)
add_subdirectory(fuzz)
foreach(folder api model/data model/gpu model/hub node/watch)
    add_subdirectory(${folder})
endforeach()

add_executable(odd_rumor ../node/main.c cluster/odd_rumor.c)
target_compile_definitions(odd_rumor PRIVATE RUMOR_VERSION="${PROJECT_VERSION}")
target_link_libraries(odd_rumor PRIVATE rumor_node)
target_link_options(odd_rumor PRIVATE LINKER:--wrap=rumor_learner_gradient,--wrap=flock)

# What ThreadSanitizer runs.
add_custom_target(threaded DEPENDS rumor check_threads)
