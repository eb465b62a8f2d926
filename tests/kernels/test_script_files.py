import npusim


def test_a_file_that_a_script_leaves_open_keeps_what_it_wrote(tmp_path):
    script, log = tmp_path / "script.py", tmp_path / "log.txt"
    script.write_text(f"def step(): pass\nlog = open({str(log)!r}, 'w')\nlog.write('done')\n")
    npusim.run_script(script)
    assert log.read_text() == "done"
