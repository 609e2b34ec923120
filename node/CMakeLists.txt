add_library(rumor_node STATIC
    access.c announce.c base_files.c checkpoints.c config.c demo.c descriptors.c devices.c eval.c
    evaluation.c export.c files.c flags.c generate.c inspect.c inspect_layers.c job.c keygen.c
    launch.c log.c manifest.c predict.c pretrained.c printer.c report.c result.c run.c sampler.c
    saved.c settings.c simulate.c spelling.c stepper.c trained.c trainer.c verdict.c worker.c)
target_link_libraries(rumor_node PUBLIC rumor_gossip rumor_model)
add_subdirectory(watch)

add_executable(rumor main.c)
target_compile_definitions(rumor PRIVATE RUMOR_VERSION="${PROJECT_VERSION}")
target_link_libraries(rumor PRIVATE rumor_node)
