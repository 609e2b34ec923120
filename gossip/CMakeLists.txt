add_library(rumor_gossip STATIC
    codec.c job.c wire/pack.c wire/summary.c task.c wire/wire.c
    core/copy.c core.c core/drift.c core/exchange.c membership/join.c core/leash.c core/ledger.c
    core/lineage.c membership/members.c
    core/memory.c membership/news.c core/origin.c core/pace.c membership/probe.c membership/reach.c core/rounds.c
    membership/send.c core/settle.c core/stride.c membership/summaries.c membership/suspicion.c
    core/tempo.c membership/throttle.c core/transfer.c core/trust.c
    files/fetch.c files/file.c files/shelf.c
    net/address.c net/bandwidth.c net/channel.c net/dialer.c net/inquiry.c net/key.c net/knock.c
    net/listener.c net/transport.c net/visit.c
    peer/loop.c peer/open.c peer/trainer.c
    sim/agenda.c sim/audit.c sim/faults.c sim/links.c sim/process.c sim/scale.c sim/world.c)
target_link_libraries(rumor_gossip PUBLIC rumor_base ${MSGPACK_LIBRARY} PkgConfig::sodium
                      PkgConfig::uv PkgConfig::zmq Threads::Threads)
target_include_directories(rumor_gossip SYSTEM PUBLIC ${MSGPACK_INCLUDE_DIR})

# Its vectors never cross a call, so their ABI does not matter.
set_source_files_properties(codec.c PROPERTIES COMPILE_OPTIONS "-funroll-loops;-Wno-psabi")

add_subdirectory(library)
