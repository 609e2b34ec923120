rumor_add_suite(hub rumor_node test_config.c test_generation.c test_manifest.c)

add_executable(print_logits print_logits.c)
target_link_libraries(print_logits PRIVATE rumor_node)
