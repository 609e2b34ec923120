# Run by the Python tests in this folder.
add_executable(gpu_probe probe.c)
target_link_libraries(gpu_probe PRIVATE model_fixtures)

# The stand-in for NVIDIA's driver and cuBLASLt. It switches stacks, which sanitizers cannot follow.
add_library(standin_cuda SHARED standin/cublas.c standin/driver.c standin/kernels.c standin/threads.c)
add_library(standin_cublas SHARED standin/nothing.c)
target_link_libraries(standin_cuda PRIVATE m ${CMAKE_DL_LIBS})
target_link_libraries(standin_cublas PRIVATE -Wl,--no-as-needed standin_cuda)
target_compile_options(standin_cuda PRIVATE -O2 -g1 -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(standin_cuda PRIVATE -Wl,-Bsymbolic)
set_source_files_properties(standin/kernels.c PROPERTIES
    COMPILE_OPTIONS "-fno-strict-aliasing;-Wno-unknown-pragmas;-Wno-conversion;-Wno-unused-parameter")
set_target_properties(standin_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin)
set_target_properties(standin_cublas PROPERTIES OUTPUT_NAME cublasLt SUFFIX .so.13
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin)
