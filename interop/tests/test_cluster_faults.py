"""A cluster whose processes are killed, missing, strangers to each other, or blind to the table."""

import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow.flight as flight
import pytest
from background import started
from checks import assert_all_read
from clusters import COUNTS, LOADED, MERGE, MERGED, create, on

from engines import duck
from engines.lagoa import BINARY, Lagoa
from engines.readers import Read, rows
from engines.terminal import terminal
from servers.cluster import cluster
from servers.process import LOOPBACK

VACUUM = "VACUUM t RETAIN 0 HOURS"
TOKEN = {"LAGOA_CLUSTER_TOKEN": "open-sesame"}
ENDLESS = "SELECT t.* FROM t JOIN range(1000000000000000) r ON r.id = t.id"


def until(has_happened: Callable[[], object], process: subprocess.Popen[str]) -> None:
    while not has_happened():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def data_files(lagoa: Lagoa) -> set[Path]:
    return set(lagoa.table("t").rglob("*.parquet*"))


@pytest.mark.parametrize(
    ("table_format", "masks", "moment"),
    [("delta", False, "write"), ("iceberg", True, "shuffle"), ("hudi", False, "shuffle")],
)
def test_a_merge_outlives_an_executor(lagoa: Lagoa, table_format: str, masks: bool, moment: str) -> None:
    create(lagoa, table_format, masks=masks)
    before = data_files(lagoa)
    with cluster() as servers, started(on(servers, lagoa), "-c", MERGE) as client:
        victim = servers.executors[0]
        if moment == "write":
            until(lambda: data_files(lagoa) - before, client)
        else:
            until(lambda: any(victim.folder.rglob("*.arrow")), client)
        victim.kill()
        assert client.wait() == 0, client.stderr.read()
    assert lagoa.texts(COUNTS) == MERGED
    if table_format != "hudi":
        note = "if(id % 10 = 0, 'new', md5(id::STRING) || md5((-id)::STRING))"
        merged = f"SELECT id, id % 4, {note} FROM range(160000) r(id) WHERE id < 120000 OR id % 10 = 0"
        expected = rows(duck.connect().execute(merged).to_arrow_table())
        assert_all_read(lagoa, Read(table_format, lagoa.table("t")), expected, but=["pyiceberg"])


@pytest.mark.parametrize("victim", ["scheduler", "client"])
def test_without_its_scheduler_or_client_a_merge_is_whole_or_absent(lagoa: Lagoa, victim: str) -> None:
    create(lagoa, "delta")
    before = data_files(lagoa)
    with cluster() as servers:
        with started(on(servers, lagoa), "-c", MERGE) as client:
            until(lambda: data_files(lagoa) - before, client)
            (client if victim == "client" else servers.scheduler).kill()
            status, message = client.wait(), client.stderr.read()
        found = lagoa.texts(COUNTS)
        if victim == "client":
            assert found in (LOADED, MERGED)
        else:
            assert (status, found) == (0, MERGED) or (found == LOADED and "does not answer" in message)
            # The executors find a new one by themselves.
            servers.start_scheduler(servers.address)
            deadline = time.monotonic() + 60
            while b"threads: 2" not in on(servers, lagoa).run("-c", "EXPLAIN TABLE s").stdout:
                assert time.monotonic() < deadline
        assert on(servers, lagoa).texts(f"{MERGE}; {COUNTS}") == MERGED
    assert (
        lagoa.texts(f"SET spark.databricks.delta.retentionDurationCheck.enabled = false; {VACUUM}; {COUNTS}")
        == MERGED
    )
    assert len(data_files(lagoa)) == int(lagoa.texts("SELECT count(*) FROM t.files")[0][0])


def test_ctrl_c_stops_the_executors_and_commits_nothing(lagoa: Lagoa) -> None:
    create(lagoa, "delta")
    with cluster() as servers, terminal(lagoa, "--cluster", servers.address) as shell:
        shell.press(f"INSERT INTO t {ENDLESS};\r")
        # Only the executors can tell that.
        shell.process.expect(r"\d files? read")
        shell.process.sendintr()
        assert "cancelled; nothing was committed" in shell.wait()
        # It needs the threads that the cancelled tasks had.
        assert "120000" in shell.enter("SELECT count(DISTINCT note) FROM t;")
    assert lagoa.texts(COUNTS) == LOADED


def test_a_missing_scheduler_or_executor_is_an_error(lagoa: Lagoa) -> None:
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        address = f"{LOOPBACK}:{unused.getsockname()[1]}"
        lost = replace(lagoa, flags=("--cluster", address))
        assert f"the scheduler at {address} does not answer" in lost.error("CREATE TABLE t AS SELECT 1 AS id")
        assert b"does not answer" in lagoa.run("cluster", "executor", "--scheduler", address).stderr
    with cluster(threads=()) as servers:
        assert "has no executor" in on(servers, lagoa).error("CREATE TABLE t AS SELECT 1 AS id")
    assert lagoa.texts("SHOW TABLES") == []


def test_every_port_wants_the_token(lagoa: Lagoa) -> None:
    with cluster(threads=[1], env=TOKEN) as servers:
        assert on(servers, replace(lagoa, variables=TOKEN)).texts("SELECT sum(id) FROM range(4)") == [("6",)]
        for variables in ({}, {"LAGOA_CLUSTER_TOKEN": "open-barley"}):
            stranger = replace(lagoa, variables=variables)
            message = on(servers, stranger).error("SELECT sum(id) FROM range(4)")
            assert "LAGOA_CLUSTER_TOKEN" in message and "open-" not in message
            assert (
                b"another token" in stranger.run("cluster", "executor", "--scheduler", servers.address).stderr
            )
        shuffle = flight.connect(f"grpc://{servers.executors[0].address}")
        with pytest.raises(flight.FlightUnauthenticatedError):
            shuffle.do_get(flight.Ticket(b"")).read_all()
        assert "open-" not in servers.scheduler.log + servers.executors[0].log


@pytest.mark.parametrize("role", [["scheduler"], ["executor", "--scheduler", f"{LOOPBACK}:1"]])
def test_beyond_loopback_a_server_wants_a_token_or_trust(lagoa: Lagoa, role: list[str]) -> None:
    # An address for documentation, which no machine has. So nothing can come to listen on it.
    done = lagoa.run("cluster", *role, "--listen", "192.0.2.1:0")
    assert (
        done.returncode == 2 and b"LAGOA_CLUSTER_TOKEN" in done.stderr and b"--trusted-network" in done.stderr
    )


def test_a_path_that_an_executor_cannot_see_is_an_error(lagoa: Lagoa) -> None:
    lagoa.execute("CREATE TABLE t AS SELECT 1 AS id")
    # It runs with an empty folder mounted over the warehouse.
    blind = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', lagoa.warehouse]
    if not shutil.which("unshare") or subprocess.run([*blind, BINARY, "--version"]).returncode:
        pytest.skip("a mount namespace cannot be made")
    with cluster(threads=()) as servers:
        executor = servers.start_executor(under=blind)
        for statement in ("TABLE t", "INSERT INTO t VALUES (2)", "CREATE TABLE u AS SELECT 1 AS id"):
            assert f"the executor at {executor.address} cannot see" in on(servers, lagoa).error(statement)
    assert lagoa.texts("TABLE t") == [("1",)] and lagoa.query("SHOW TABLES").num_rows == 1
