add_library(rumor_base STATIC encoding.c error.c path.c random.c table.c text.c)
target_link_libraries(rumor_base PUBLIC m)
