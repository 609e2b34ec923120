rumor_add_suite(hub rumor_node test_config.c test_generation.c test_manifest.c)

foreach(program print_chats print_logits)
    add_executable(${program} ${program}.c)
    target_link_libraries(${program} PRIVATE rumor_node)
endforeach()
