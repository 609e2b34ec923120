add_library(rumor_base STATIC error.c random.c text.c)
target_link_libraries(rumor_base PUBLIC m)
