add_library(rumor_gossip STATIC
    core.c
    averaging/codec.c averaging/delta.c averaging/outliers.c averaging/parameters.c averaging/plan.c
    averaging/replica.c averaging/schedule.c averaging/sketch.c averaging/skew.c averaging/task.c
    exchange/absence.c exchange/admission.c exchange/contribution.c exchange/download.c
    exchange/ending.c exchange/exchange.c exchange/job.c exchange/remarks.c exchange/rounds.c
    exchange/server.c exchange/signatures.c exchange/tree.c
    files/fetch.c files/file.c files/file_server.c
    identity/envelope.c identity/identity.c
    membership/broadcasts.c membership/dispatch.c membership/forwarding.c membership/join.c
    membership/members.c membership/offers.c membership/probe.c membership/reach.c
    membership/revocations.c membership/send.c membership/summaries.c membership/suspicion.c
    membership/gathering.c membership/throttle.c membership/trust.c
    net/address.c net/bandwidth.c net/channel.c net/dialer.c net/handshake.c net/invitation.c
    net/key.c net/keyring.c net/link_watch.c net/listener.c net/seed_check.c net/tcp.c
    net/transport.c net/visit.c
    peer/loop.c peer/open.c peer/options.c peer/trainer.c
    progress/attendance.c progress/best.c progress/counters.c progress/memory.c progress/result.c
    router/nat_pmp.c router/port_mapper.c router/upnp.c
    sim/agenda.c sim/faults.c sim/links.c sim/model.c sim/process.c sim/scale.c sim/state.c
    sim/trainer.c sim/world.c
    wire/digest.c wire/fields.c wire/pack.c wire/summary.c wire/wire.c)
target_link_libraries(rumor_gossip PUBLIC rumor_base ${MSGPACK_LIBRARY} PkgConfig::sodium
                      PkgConfig::uv PkgConfig::zmq Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(rumor_gossip SYSTEM PUBLIC ${MSGPACK_INCLUDE_DIR})

# Members on different CPUs must round alike, or they would make different plans.
target_compile_options(rumor_gossip PRIVATE -ffp-contract=off -fno-trapping-math)

add_subdirectory(library)
