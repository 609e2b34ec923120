target_sources(rumor_model PRIVATE config.c export.c folder.c weights.c)
