# Sets `variable` to the bytes of the named files in model/compute/gpu/kernels, as a C initialiser.
function(rumor_embed variable)
    set(text "")
    foreach(name ${ARGN})
        set(path ${PROJECT_SOURCE_DIR}/model/compute/gpu/kernels/${name})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
        file(READ ${path} part)
        string(APPEND text "#line 1 \"${name}\"\n${part}")
    endforeach()
    string(HEX "${text}" digits)
    string(REGEX REPLACE ".." "0x\\0," bytes ${digits})
    set(${variable} ${bytes} PARENT_SCOPE)
endfunction()

rumor_embed(shared_source shapes.h dialect.cl runs.cl values.cl matmul.cl image.cl norm.cl
    tokens.cl loss.cl attention.cl)
rumor_embed(tensor_source ptx.cu tensor_attention.cu)
configure_file(kernels/kernels.c.in kernels.c @ONLY)

target_sources(rumor_model PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernels.c)
target_link_libraries(rumor_model PRIVATE ${CMAKE_DL_LIBS})
