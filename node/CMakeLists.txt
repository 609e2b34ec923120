add_library(rumor_node STATIC
    access.c checkpoints.c config.c demo.c eval.c files.c flags.c inspect.c job.c keygen.c log.c
    predict.c report.c run.c saved.c settings.c simulate.c spelling.c trained.c trainer.c worker.c)
target_link_libraries(rumor_node PUBLIC rumor_gossip rumor_model)
add_subdirectory(watch)

add_executable(rumor main.c)
target_compile_definitions(rumor PRIVATE RUMOR_VERSION="${PROJECT_VERSION}")
target_link_libraries(rumor PRIVATE rumor_node)
