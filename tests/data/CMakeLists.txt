rumor_add_suite(data model_fixtures test_data.c test_shard.c test_table.c)
