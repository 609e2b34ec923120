rumor_add_suite(data model_fixtures test_data.c test_pooling.c test_shard.c test_table.c test_text.c)

# Run by test_tokenizer.py.
add_executable(print_tokens print_tokens.c)
target_link_libraries(print_tokens PRIVATE rumor_model)
