# BLIS ships no pkg-config file on Debian.
find_path(BLIS_INCLUDE_DIR blis.h PATH_SUFFIXES blis REQUIRED)
find_library(BLIS_LIBRARY blis REQUIRED)

add_library(rumor_model STATIC
    cpu/backend.c cpu/blis_product.c cpu/cpus.c cpu/crew.c cpu/isa.c cpu/pool.c
    layers/attention.c layers/convolution.c layers/dense.c layers/norm.c layers/pointwise.c
    layers/position.c
    architectures.c defaults.c feeder.c learner.c network.c newton_schulz.c optimizer.c plan.c
    profile.c remote.c safetensors.c spec.c state.c)
target_include_directories(rumor_model SYSTEM PRIVATE ${BLIS_INCLUDE_DIR})
target_link_libraries(rumor_model
    PUBLIC rumor_base PkgConfig::jansson Threads::Threads
    PRIVATE ${BLIS_LIBRARY})
add_subdirectory(data)
add_subdirectory(hub)
add_subdirectory(gpu)

set(kernels attention.c convolution.c norm.c product.c rows.c table.c values.c)
list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/cpu/kernels/)
set(RUMOR_KERNEL_SOURCES ${kernels} CACHE INTERNAL "")
# Without traps, the compiler may compute both sides of a choice, and so vectorise it.
set(RUMOR_KERNEL_FLAGS -O3 -ffp-contract=fast -fno-trapping-math CACHE INTERNAL "")

# Compiles cpu/kernels/ into `target` as the table rumor_kernels_<isa>, for vectors of `lanes` floats
# and tiles `tile_vectors` wide. Further arguments are compiler flags.
function(rumor_add_kernels target isa lanes tile_vectors)
    add_library(kernels_${isa} OBJECT ${RUMOR_KERNEL_SOURCES})
    target_compile_definitions(kernels_${isa} PRIVATE ISA=${isa} LANES=${lanes}
        TILE_VECTORS=${tile_vectors})
    target_compile_options(kernels_${isa} PRIVATE ${RUMOR_KERNEL_FLAGS} ${ARGN})
    if(RUMOR_SANITIZE MATCHES address) # These would keep a tile's sums out of registers.
        target_compile_options(kernels_${isa} PRIVATE -fno-sanitize-address-use-after-scope
                               -fno-sanitize=null,alignment,pointer-overflow,object-size)
    endif()
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

rumor_add_kernels(rumor_model portable 4 2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    rumor_add_kernels(rumor_model avx2 8 2 -mavx2 -mfma)
    rumor_add_kernels(rumor_model avx512 16 4 -mavx512f -mfma -mprefer-vector-width=512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    # GCC's early scheduler hoists a tile's loads until its sums no longer fit in registers.
    rumor_add_kernels(rumor_model neon 4 4 $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
