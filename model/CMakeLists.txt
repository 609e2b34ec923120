# BLIS ships no pkg-config file on Debian.
find_path(BLIS_INCLUDE_DIR blis.h PATH_SUFFIXES blis REQUIRED)
find_library(BLIS_LIBRARY blis REQUIRED)

add_library(rumor_model STATIC
    compute/precision.c
    compute/cpu/backend.c compute/cpu/blis_matmul.c compute/cpu/context.c compute/cpu/isa.c
    compute/cpu/large_convolution.c compute/cpu/limits.c compute/cpu/matmul.c compute/cpu/pool.c
    compute/gpu/attention.c compute/gpu/backend.c compute/gpu/cache.c compute/gpu/cases.c
    compute/gpu/compare.c compute/gpu/convolution.c compute/gpu/devices.c compute/gpu/library.c
    compute/gpu/matmul.c compute/gpu/memory.c compute/gpu/norms.c compute/gpu/queue.c
    compute/gpu/self_test.c compute/gpu/timings.c
    compute/gpu/cuda/compile.c compute/gpu/cuda/driver.c compute/gpu/cuda/graphs.c
    compute/gpu/cuda/libraries.c compute/gpu/cuda/matmul.c
    compute/gpu/opencl/driver.c compute/gpu/opencl/platforms.c
    data/class_weights.c data/data.c data/formats.c data/labels.c data/pooling.c data/requested.c
    data/selection.c
    data/array/array_loader.c data/array/npy.c data/array/npy_file.c
    data/common/listing.c data/common/loader.c data/common/name.c data/common/number.c
    data/common/permutation.c data/common/scaling.c data/common/schema.c data/common/schema_json.c
    data/common/shard.c data/common/statistics.c data/common/text_file.c data/common/warnings.c
    data/image/decode_bmp.c data/image/decode_jpeg.c data/image/decode_png.c
    data/image/decode_tiff.c data/image/decode_webp.c data/image/idx.c data/image/idx_folder.c
    data/image/idx_loader.c data/image/image.c data/image/image_loader.c data/image/image_set.c
    data/image/picture.c data/image/prefetch.c data/image/resize.c
    data/table/columns.c data/table/csv.c data/table/csv_scan.c data/table/survey.c
    data/table/recipe.c data/table/table_loader.c
    data/text/corpus.c data/text/corpus_files.c data/text/documents.c data/text/json_records.c
    data/text/text_source.c data/text/token_file.c data/text/token_stream.c data/text/tokenizer.c
    data/text/bpe/added.c data/text/bpe/merges.c data/text/bpe/normalizer.c data/text/bpe/splitter.c
    data/text/bpe/tokens.c data/text/bpe/vocabulary.c
    data/text/chat/chats.c data/text/chat/division.c data/text/chat/records.c
    data/text/chat/template.c
    data/text/jinja/builtins.c data/text/jinja/render.c data/text/jinja/syntax.c
    data/text/jinja/values.c
    families/classifiers.c families/gpt.c families/llama.c families/loss.c families/network.c
    families/pretrained_resnet.c families/spec.c families/transformer.c
    hub/chat.c hub/config.c hub/export.c hub/folder.c hub/resnet.c hub/weights.c
    hub/families/family.c hub/families/gemma3.c hub/families/gpt2.c hub/families/llama.c
    hub/families/mistral.c hub/families/qwen2.c hub/families/qwen3.c hub/families/reader.c
    hub/families/smollm3.c
    hub/merged/gguf.c hub/merged/gguf_tokenizer.c hub/merged/merged.c
    layers/attention.c layers/checkpoint.c layers/convolution.c layers/dense.c layers/graph.c
    layers/norm.c layers/pointwise.c layers/position.c
    learner/augment.c learner/base.c learner/defaults.c learner/evaluation.c learner/feeder.c
    learner/learner.c learner/memory.c learner/pipeline.c learner/profile.c learner/safetensors.c
    learner/scores.c learner/state.c learner/tensor.c
    optimizers/newton_schulz.c optimizers/optimizer.c
    privacy/accountant.c privacy/private_gradient.c privacy/secret_random.c)
target_include_directories(rumor_model SYSTEM PRIVATE ${BLIS_INCLUDE_DIR})
target_link_libraries(rumor_model
    PUBLIC rumor_base PkgConfig::jansson Threads::Threads
    PRIVATE ${BLIS_LIBRARY} PkgConfig::sodium)
add_subdirectory(data)
add_subdirectory(compute/gpu)

set(kernels attention.c convolution.c frozen.c norm.c matmul.c panels.c rows.c table.c
    values.c windows.c winograd.c)
list(TRANSFORM kernels PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/compute/cpu/kernels/)
set(RUMOR_KERNEL_SOURCES ${kernels} CACHE INTERNAL "")
# Without traps, the compiler may compute both sides of a choice, and so vectorise it.
set(RUMOR_KERNEL_FLAGS -O3 -ffp-contract=fast -fno-trapping-math CACHE INTERNAL "")

# Compiles SOURCES, or else all the kernels, into `target`: for the table rumor_kernels_<isa>, with
# vectors of `lanes` floats and tiles `tile_vectors` wide. NAME tells several parts of one table apart.
function(rumor_add_kernels target isa lanes tile_vectors)
    cmake_parse_arguments(PARSE_ARGV 4 arg "" NAME "SOURCES;FLAGS")
    set(objects kernels_${isa}${arg_NAME})
    if(NOT arg_SOURCES)
        set(arg_SOURCES ${RUMOR_KERNEL_SOURCES})
    endif()
    add_library(${objects} OBJECT ${arg_SOURCES})
    target_compile_definitions(${objects} PRIVATE ISA=${isa} LANES=${lanes}
        TILE_VECTORS=${tile_vectors})
    target_compile_options(${objects} PRIVATE ${RUMOR_KERNEL_FLAGS} ${arg_FLAGS})
    if(RUMOR_FUZZ) # Fuzzers spend their time in readers.
        target_compile_options(${objects} PRIVATE -O1)
    endif()
    if(RUMOR_SANITIZE MATCHES address) # These would keep a tile's sums out of registers.
        target_compile_options(${objects} PRIVATE -fno-sanitize-address-use-after-scope
                               -fno-sanitize=null,alignment,pointer-overflow,object-size)
    endif()
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
endfunction()

rumor_add_kernels(rumor_model portable 4 2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    list(APPEND kernels compute/cpu/kernels/integer_dots.c)
    rumor_add_kernels(rumor_model avx2 8 2 FLAGS -mavx2 -mfma
        SOURCES ${kernels} compute/cpu/kernels/strassen.c)
    set(avx512 -mavx512f -mfma -mprefer-vector-width=512)
    rumor_add_kernels(rumor_model avx512 16 4 FLAGS ${avx512} SOURCES ${kernels})
    rumor_add_kernels(rumor_model avx512 16 4 NAME _bf16 SOURCES compute/cpu/kernels/bf16_matmul.c
        FLAGS ${avx512} -mavx512bf16 -DTABLE=rumor_fast_bf16)
    rumor_add_kernels(rumor_model avx512 16 4 NAME _amx SOURCES compute/cpu/kernels/bf16_matmul.c
        FLAGS ${avx512} -mavx512bw -mamx-tile -mamx-bf16 -DTABLE=rumor_fast_amx -DON_TILES)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    # GCC's early scheduler hoists a tile's loads until its sums no longer fit in registers.
    rumor_add_kernels(rumor_model neon 4 4 FLAGS $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
