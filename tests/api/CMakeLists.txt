rumor_add_suite(library rumor_shared test_library.c)
target_link_libraries(test_library PRIVATE Threads::Threads m)
