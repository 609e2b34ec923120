add_library(model_fixtures STATIC fixtures.c kernel_agreement.c kernel_checks.c)
target_link_libraries(model_fixtures PUBLIC rumor_model ZLIB::ZLIB)
# The AVX-512 tile shape in the compiler's emulated vectors, so that any CPU can check it.
rumor_add_kernels(model_fixtures emulated512 16 4 FLAGS -O1)
set(bf16 SOURCES ${PROJECT_SOURCE_DIR}/model/compute/cpu/kernels/bf16_matmul.c
    FLAGS -O1 -I${CMAKE_CURRENT_SOURCE_DIR}/emulated)
rumor_add_kernels(model_fixtures emulated512 16 4 NAME _bf16 ${bf16} -DTABLE=emulated_bf16)
rumor_add_kernels(model_fixtures emulated512 16 4 NAME _amx ${bf16} -DTABLE=emulated_amx -DON_TILES)

# Keep the suites' timeouts equal: with mixed ones, Criterion 2.4's runner leaks, and ASan fails it.
rumor_add_suite(model model_fixtures test_access.c test_backend.c test_frozen.c test_images.c
    test_kernels.c test_learner.c test_limits.c test_network.c test_newton_schulz.c
    test_safetensors.c test_fast_matmul.c)

# Criterion's runner crashes under ThreadSanitizer, so this is a plain program.
add_executable(check_threads check_threads.c)
target_link_libraries(check_threads PRIVATE model_fixtures)
add_test(NAME model_threads COMMAND check_threads)
set_tests_properties(model_threads PROPERTIES LABELS threads TIMEOUT 120)

# Run by test_pytorch.py.
add_executable(train_steps train_steps.c)
target_link_libraries(train_steps PRIVATE model_fixtures)

# Run by resnets.py.
add_executable(resnet_probe resnet_probe.c)
target_link_libraries(resnet_probe PRIVATE rumor_model)

# Run by privacy/test_opacus.py.
add_executable(privacy_probe privacy/privacy_probe.c)
target_link_libraries(privacy_probe PRIVATE model_fixtures PkgConfig::sodium)

# A sanitizer brings its own malloc, and does not run under an emulator.
if(RUMOR_SANITIZE)
    return()
endif()

add_executable(check_allocation check_allocation.c)
target_link_libraries(check_allocation PRIVATE model_fixtures)
add_test(NAME model_allocation COMMAND check_allocation)

find_program(QEMU_X86_64 qemu-x86_64)
if(QEMU_X86_64 AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_executable(print_cpu print_cpu.c)
    target_link_libraries(print_cpu PRIVATE rumor_model)
    function(expect_on_cpu name cpu details)
        add_test(NAME model_picks_${name} COMMAND ${QEMU_X86_64} -cpu ${cpu} $<TARGET_FILE:print_cpu>)
        set_tests_properties(model_picks_${name} PROPERTIES PASS_REGULAR_EXPRESSION ${details})
    endfunction()
    expect_on_cpu(portable_without_avx Nehalem "portable, BLIS.*none")
    expect_on_cpu(fast_kernels_on_zen5 EPYC-Milan,family=26 "avx2, BLIS (zen|haswell)")
    expect_on_cpu(fast_kernels_on_hygon Dhyana "avx2, BLIS (zen|haswell)")
    expect_on_cpu(despite_a_named_arch_type Haswell "avx2, BLIS haswell, Strassen")
    set_tests_properties(model_picks_despite_a_named_arch_type PROPERTIES
        ENVIRONMENT BLIS_ARCH_TYPE=haswell)
endif()

find_program(AARCH64_GCC aarch64-linux-gnu-gcc)
find_program(QEMU_AARCH64 qemu-aarch64)
if(AARCH64_GCC AND QEMU_AARCH64 AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    set(flags -std=c17 ${RUMOR_KERNEL_FLAGS} -fno-math-errno -fno-schedule-insns -D_GNU_SOURCE
        -I${PROJECT_SOURCE_DIR} -DLANES=4)
    set(sources tests/model/check_neon.c tests/model/kernel_agreement.c tests/model/kernel_checks.c
        base/random.c)
    list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/)
    add_custom_command(OUTPUT check_neon DEPENDS ${sources} kernels_portable ${RUMOR_KERNEL_SOURCES}
        COMMAND ${AARCH64_GCC} ${flags} -O1 -DISA=portable -DTILE_VECTORS=2 -r ${RUMOR_KERNEL_SOURCES}
                -o portable_arm.o
        COMMAND ${AARCH64_GCC} ${flags} -DISA=neon -DTILE_VECTORS=4 -static ${RUMOR_KERNEL_SOURCES}
                ${sources} portable_arm.o -lm -o check_neon
        VERBATIM)
    add_custom_target(neon ALL DEPENDS check_neon)
    add_test(NAME model_neon COMMAND ${QEMU_AARCH64} ${CMAKE_CURRENT_BINARY_DIR}/check_neon)
endif()
