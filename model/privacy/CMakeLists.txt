target_sources(rumor_model PRIVATE accountant.c private_gradient.c secret_random.c)
target_link_libraries(rumor_model PRIVATE PkgConfig::sodium)
