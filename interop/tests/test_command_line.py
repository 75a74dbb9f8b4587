"""The flags, the scripts and the exit status of the real binary."""

import signal
import subprocess
from pathlib import Path

import pytest

from engines.lagoa import BINARY, Lagoa

ENDLESS = "SELECT id FROM range(1000000000000000)"


def start(lagoa: Lagoa, *arguments: str) -> subprocess.Popen[bytes]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([BINARY, *arguments], cwd=lagoa.folder, env=lagoa.environment, **pipes)


def test_commands_and_files_run_in_the_order_given(lagoa: Lagoa) -> None:
    (lagoa.folder / "two.sql").write_text("SELECT 2 AS b")
    flags = ["-c", "SELECT 1 AS a", "-f", "two.sql", "-c", "-- a comment\nSELECT 3 AS c", "-f", "-"]
    assert lagoa.output("--format", "csv", *flags, stdin=b"SELECT 4 AS d") == b"a\n1\nb\n2\nc\n3\nd\n4\n"


@pytest.mark.parametrize("from_file", [True, False], ids=["file", "stdin"])
def test_a_script_saved_on_windows(lagoa: Lagoa, from_file: bool) -> None:
    script = (
        "\ufeff-- it's; a comment\r\nSELECT 'a;é' AS x -- more\r\n, 2 AS y;;\r\n/* ; */ SELECT 3 AS z\r\n"
    )
    (lagoa.folder / "script.sql").write_bytes(script.encode())
    flags = ["-f", "script.sql"] if from_file else []
    assert lagoa.output("--format", "csv", *flags, stdin=script.encode()).decode() == "x,y\na;é,2\nz\n3\n"


@pytest.mark.parametrize("script", [b"", b" ;\n", b"-- nothing"])
def test_an_empty_script_does_nothing(lagoa: Lagoa, script: bytes) -> None:
    assert lagoa.output(stdin=script) == b""


def test_standard_input_is_answered_before_it_ends(lagoa: Lagoa) -> None:
    with start(lagoa, "--format", "ndjson") as process:
        for n in range(3):
            process.stdin.write(f"SELECT\n{n} AS n;\n".encode())
            process.stdin.flush()
            assert process.stdout.readline() == f'{{"n":{n}}}\n'.encode()
    assert process.returncode == 0


def test_half_a_statement_before_unreadable_input_never_runs(lagoa: Lagoa) -> None:
    done = lagoa.run(stdin=b"CREATE TABLE t AS SELECT 1 AS id;\nDELETE FROM t\nWHERE id = '\xff';")
    assert (done.returncode, b"UTF-8" in done.stderr) == (1, True)
    assert lagoa.query("SELECT * FROM t").num_rows == 1


@pytest.mark.parametrize("from_file", [True, False], ids=["file", "stdin"])
def test_a_script_stops_at_its_first_error_and_points_at_it(lagoa: Lagoa, from_file: bool) -> None:
    script = b"SELECT 1 AS a;\n\nSELECT 2 AS b; SELECT 3 FROM );\nCREATE TABLE never (id INT);\n"
    (lagoa.folder / "job.sql").write_bytes(script)
    done = lagoa.run("--format", "csv", *(["-f", "job.sql"] if from_file else []), stdin=script)
    assert (done.returncode, done.stdout) == (1, b"a\n1\nb\n2\n")
    report = done.stderr.decode()
    assert f"at {'job.sql' if from_file else 'standard input'}, line 3, column 30" in report
    line, caret = (line for line in report.splitlines() if line.startswith("  | "))
    assert line[caret.index("^")] == ")"
    assert not lagoa.warehouse.exists()


@pytest.mark.parametrize("output", ["table", "csv", "json", "ndjson", "markdown", "arrow"])
def test_a_statement_that_fails_prints_no_result(lagoa: Lagoa, output: str) -> None:
    done = lagoa.run("--format", output, "-c", "SELECT 1 / id FROM range(1)")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"zero" in done.stderr.lower()


def test_an_error_shows_neither_secrets_nor_control_characters(lagoa: Lagoa) -> None:
    assert "hunter2" not in lagoa.error("SELECT 'password', 'hunter2' FROM )")
    assert "\x1b" not in lagoa.error("SELECT * FROM `a\x1b[2Jb`")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--bogus", "--bogus"),
        ("--format yaml", "yaml"),
        ("--threads 0", "--threads"),
        ("--memory-limit lots", "--memory-limit"),
        ("--memory-limit 0", "--memory-limit"),
        ("-f missing.sql", "missing.sql"),
        ("script.sql", "-f"),
        ("--config missing.toml", "missing.toml: No such file"),
        ("--var a=1 --var b", "NAME=VALUE"),
        ("--watch soon", "length of time"),
        ("--cluster nowhere", "HOST:PORT"),
        ("test a.slt", "`lagoa test` takes no -c"),
        ("avro check a b --mode full", "`lagoa avro` takes no -c"),
        ("cluster scheduler --listen host:1", "`lagoa cluster` takes no -c"),
    ],
)
def test_bad_usage_runs_nothing(lagoa: Lagoa, arguments: str, named: str) -> None:
    done = lagoa.run("-c", "CREATE TABLE t (id INT)", *arguments.split())
    assert (done.returncode, done.stdout) == (2, b"")
    assert named in done.stderr.decode()
    assert not lagoa.warehouse.exists()


def test_limits_are_accepted(lagoa: Lagoa) -> None:
    flags = ["--threads", "1", "--memory-limit", "0.25GB", "--format", "csv"]
    assert lagoa.output(*flags, "-c", "SELECT sum(id) AS total FROM range(1000)") == b"total\n499500\n"


def test_read_only_refuses_writes(lagoa: Lagoa) -> None:
    lagoa.execute("CREATE TABLE t AS SELECT 1 AS id")
    for sql in ["DELETE FROM t", "DROP TABLE t", "CREATE TABLE u (id INT)"]:
        assert lagoa.run("--read-only", "-c", sql).returncode == 1
    assert lagoa.output("--read-only", "--format", "csv", "-c", "SELECT * FROM t") == b"id\n1\n"


def test_the_flag_beats_the_variable_and_a_read_makes_no_warehouse(lagoa: Lagoa) -> None:
    def tables_after(*arguments: str) -> set[Path]:
        environment = lagoa.environment | {"LAGOA_WAREHOUSE": "from env"}
        subprocess.run([BINARY, *arguments], cwd=lagoa.folder, env=environment, check=True)
        return {table.relative_to(lagoa.folder) for table in lagoa.folder.glob("*/local/default/*")}

    assert tables_after("-c", "SHOW TABLES") == set() == set(lagoa.folder.iterdir())
    assert tables_after("-c", "CREATE TABLE a (id INT)") == {Path("from env/local/default/a")}
    assert Path("50%/local/default/b") in tables_after("--warehouse", "50%", "-c", "CREATE TABLE b (id INT)")


@pytest.mark.parametrize("output", ["table", "csv", "json", "ndjson", "markdown", "arrow"])
def test_an_endless_result_streams_and_a_closed_pipe_ends_it_quietly(lagoa: Lagoa, output: str) -> None:
    with start(lagoa, "--format", output, "-c", ENDLESS) as process:
        assert len(process.stdout.read(1000)) == 1000
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_a_script_cut_short_by_a_closed_pipe_does_not_claim_success(lagoa: Lagoa) -> None:
    with start(lagoa, "--format", "csv", "-c", f"{ENDLESS}; CREATE TABLE never (id INT)") as process:
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")
    assert not lagoa.warehouse.exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_an_error(lagoa: Lagoa) -> None:
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [BINARY, "-c", "SELECT 1"], cwd=lagoa.folder, stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, b"No space left" in done.stderr) == (1, True)


@pytest.mark.parametrize("rest", ["", f"SELECT sum(id % 7) FROM ({ENDLESS});\n"], ids=["waiting", "busy"])
def test_ctrl_c_ends_a_script(lagoa: Lagoa, rest: str) -> None:
    with start(lagoa, "--format", "ndjson") as process:
        process.stdin.write(f"SELECT 1;\n{rest}".encode())
        process.stdin.flush()
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_variable_is_a_value_whatever_it_holds(lagoa: Lagoa) -> None:
    odd = "x'; DROP TABLE t; -- \\ =`"
    flags = ["--var", f"name={odd}", "--var", "least=9", "--var", "table=t", "--var", "unused="]
    script = """
        CREATE TABLE t AS SELECT id, :name AS name, ':name' AS text FROM range(11);
        DELETE FROM IDENTIFIER(:table) WHERE id <= :least
    """
    lagoa.output(*flags, "-c", script)
    assert lagoa.texts("SELECT * FROM t") == [("10", odd, ":name")]
    assert ":absent" in lagoa.error("SELECT :absent")


@pytest.mark.parametrize(
    ("statement", "wrong", "suggestion"),
    [
        ("SELECT total,\n  'é' || OrderIdd FROM orders", "OrderIdd", "mean `OrderId`?"),
        ("SELECT ordrs FROM ordrs WHERE true", "ordrs WHERE", "mean `orders`?"),
        ("SELECT 1, lenght('a')", "lenght", "mean `length`?"),
        ("UPDATE orders SET totl = 1", "totl", "mean `total`?"),
        ("DELETE FROM orders o WHERE o.totl > 1", "o.totl", "mean `o`.`total`?"),
        ("ALTER TABLE orders ALTER COLUMN totl COMMENT ''", "totl", "mean `total`?"),
        ("SELECT total + array(1) FROM orders", "total +", "DATATYPE_MISMATCH"),
        ("SELECT total FORM orders", "orders", "mean FROM?"),
        ("SELEC 1", "SELEC", "mean SELECT?"),
    ],
)
def test_an_error_points_at_its_cause(lagoa: Lagoa, statement: str, wrong: str, suggestion: str) -> None:
    report = lagoa.error(f"CREATE TABLE orders (OrderId INT, total INT);\n{statement}")
    line, caret = (line for line in report.splitlines() if line.startswith("  | "))
    assert line[caret.index("^") :].startswith(wrong) and suggestion in report
    assert f"line {statement.count(chr(10)) + 2}, column {caret.index('^') - 3}" in report


@pytest.mark.parametrize(
    ("statement", "hint"),
    [
        ("SELECT * FROM orders.csv", "did you mean the file 'orders.csv'?"),
        ("SELECT * FROM orders", "did you mean the file 'orders.csv'?"),
        ("SELECT * FROM 'order.csv'", "did you mean the file 'orders.csv'?"),
        ("SELECT * FROM 'refunds.csv'", "check the path"),
        ("SELECT * FROM read_csv('orders.csv')", "write FROM 'path'"),
        ("SELECT * EXCLUDE (id) FROM 'orders.csv'", "write * EXCEPT"),
        ("SELECT id, FROM 'orders.csv'", "no comma goes before FROM"),
        ("SELECT DISTINCT ON (id) id FROM 'orders.csv'", "for DISTINCT ON, write QUALIFY"),
        ("SELECT strftime(now(), '%Y')", "write date_format"),
    ],
)
def test_a_hint_guesses_what_was_meant(lagoa: Lagoa, statement: str, hint: str) -> None:
    (lagoa.folder / "orders.csv").write_text("id\n1\n")
    assert f"\nhint: {hint}" in lagoa.error(statement)


def test_an_error_inside_a_view_points_nowhere_in_the_statement(lagoa: Lagoa) -> None:
    lagoa.execute(
        "CREATE TABLE t (a INT); CREATE VIEW v AS SELECT a FROM t; CREATE OR REPLACE TABLE t (b INT)"
    )
    assert "^" not in lagoa.error("SELECT 1, 2, 3, 4, 5, 6, 7, 8, 9 FROM v")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_shell_completions_know_the_flags(lagoa: Lagoa, shell: str) -> None:
    script = lagoa.output("completions", shell)
    assert b"memory-limit" in script and b"junit" in script
