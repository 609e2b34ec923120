add_library(rumor_node STATIC
    commands/alone.c commands/lone_training.c commands/scorecard.c
    commands/chat.c commands/demo.c commands/demo_view.c commands/devices.c commands/eval.c
    commands/export.c commands/generate.c commands/generator.c commands/inspect.c
    commands/inspect_layers.c commands/invite.c commands/keygen.c commands/plot.c commands/predict.c
    commands/printer.c commands/relay.c commands/revoke.c commands/run.c commands/sampler.c
    commands/sim.c commands/status.c commands/trained.c
    run/announce.c run/base_files.c run/evaluation.c run/gathering.c run/hub_files.c run/launch.c
    run/monitor.c
    run/node.c run/registrar.c run/report.c run/result.c run/signals.c run/stepper.c run/trainer.c
    run/verdict.c
    run/privacy.c run/promise.c run/spending.c
    settings/access.c settings/config.c settings/flags.c settings/settings.c settings/spelling.c
    store/admissions.c store/checkpoints.c store/job.c store/manifest.c store/pretrained.c
    store/saved.c
    store/ledger.c
    system/descriptors.c system/files.c system/log.c system/worker.c
    watch/class_scores.c
    watch/chart.c watch/chart_svg.c watch/chart_text.c watch/curve.c watch/dashboard.c
    watch/diagnosis.c watch/history.c watch/http.c watch/metrics.c watch/overview.c watch/replay.c
    watch/status_table.c watch/tensorboard.c watch/terminal.c watch/whereabouts.c watch/words.c)
target_link_libraries(rumor_node PUBLIC rumor_gossip rumor_model)
add_subdirectory(watch)

add_executable(rumor main.c)
target_compile_definitions(rumor PRIVATE RUMOR_VERSION="${PROJECT_VERSION}")
target_link_libraries(rumor PRIVATE rumor_node)
