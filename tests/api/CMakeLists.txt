target_sources(test_gossip PRIVATE ../gossip/test_summaries.c ../gossip/test_visitors.c)
