add_executable(speed_rumor speed/rumor_side.c)
target_link_libraries(speed_rumor PRIVATE rumor_model)

add_executable(speed_matmul speed/matmul.c)
target_link_libraries(speed_matmul PRIVATE rumor_model)

add_executable(speed_peak speed/peak.c)
target_link_libraries(speed_peak PRIVATE m)
target_compile_options(speed_peak PRIVATE -O3 -ffp-contract=fast
    $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-march=native>)

add_executable(gpu_speed gpu/speed.c)
target_link_libraries(gpu_speed PRIVATE rumor_model)

add_executable(large_node cluster/large_node.c)
target_link_libraries(large_node PRIVATE rumor_static)
