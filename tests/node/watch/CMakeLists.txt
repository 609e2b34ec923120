rumor_add_suite(watch rumor_node test_curve.c test_diagnosis.c test_overview.c)
