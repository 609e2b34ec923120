from watching import on_terminal


def test_a_demo_on_a_terminal_shows_a_table_in_place_of_progress_lines(sample, tmp_path):
    job = ("--data", sample, "--model", "linear", "--minutes", "0.1", "--nodes", "2")
    shown = on_terminal("demo", *job, "--dir", tmp_path, with_stderr=True)
    assert "samples/s" in shown and "%  step " not in shown
    assert shown.count("founding a job") == 1 and "2 of 2 nodes finished" in shown
