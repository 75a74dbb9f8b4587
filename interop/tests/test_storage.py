"""Tables on a real S3 server: what is stored, what it costs in requests, and what faults do to it."""

import json
import re
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import takewhile
from random import Random
from threading import Barrier

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pyarrow import parquet
from pyiceberg.table import StaticTable

from engines.lagoa import Lagoa
from engines.readers import rows
from engines.sql import using
from servers.proxy import Proxy, Rule, proxy
from servers.s3 import S3

pytestmark = pytest.mark.server

COMMIT = r"^PUT .*/(\d{20}|v\d+\.metadata)\.json$"
TABLE = "lake/local/default/t"


def noise(lagoa: Lagoa) -> list[tuple]:
    """Writes `noise.parquet`: 18 MiB that do not compress, and so take three parts of an upload."""
    table = pa.table({"id": range(144), "noise": [Random(n).randbytes(1 << 17) for n in range(144)]})
    parquet.write_table(table, lagoa.folder / "noise.parquet", compression="none")
    return digests(table)


def digests(table: pa.Table) -> list[tuple]:
    return sorted((row["id"], hash(row["noise"])) for row in table.to_pylist())


def deltalake(url: str, options: dict[str, str]) -> pa.Table:
    query = QueryBuilder().register("t", DeltaTable(url, storage_options=options))
    return pa.table(query.execute("SELECT * FROM t").read_all())


@dataclass
class Lake:
    """A warehouse in a bucket of its own, which `lagoa` reaches through `wire`."""

    lagoa: Lagoa
    s3: S3
    bucket: str
    wire: Proxy

    def stored(self, prefix: str = "") -> list[str]:
        return self.s3.keys(self.bucket, prefix)

    def put(self, key: str, content: bytes) -> None:
        self.s3.request("PUT", f"{self.bucket}/{key}", body=content)

    def publish(self, *actions: str) -> None:
        """Lets anyone do `actions` to the bucket."""
        arns = [f"arn:aws:s3:::{self.bucket}{tail}" for tail in ("", "/*")]
        statement = {"Effect": "Allow", "Principal": "*", "Action": actions, "Resource": arns}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        self.s3.request("PUT", self.bucket, {"policy": ""}, policy.encode())

    def rows(self, sql: str) -> list[tuple]:
        return rows(self.lagoa.query(sql))

    def theirs(self, table_format: str, table: str = TABLE) -> list[tuple]:
        """The rows as deltalake or PyIceberg reads them."""
        url = f"s3://{self.bucket}/{table}"
        if table_format == "iceberg":
            return rows(StaticTable.from_metadata(url, self.s3.properties).scan().to_arrow())
        return rows(deltalake(url, self.s3.environment))

    def using(self, **variables: str) -> Lagoa:
        return replace(self.lagoa, variables=self.lagoa.variables | variables)


@pytest.fixture
def lake(lagoa: Lagoa, s3: S3) -> Iterator[Lake]:
    bucket = s3.bucket()
    with proxy(s3.port) as wire:
        variables = replace(s3, port=wire.port).environment | {"LAGOA_WAREHOUSE": f"s3://{bucket}/lake"}
        del variables["AWS_ALLOW_HTTP"]
        yield Lake(replace(lagoa, variables=variables), s3, bucket, wire)


def test_other_engines_read_what_was_written(lake: Lake, table_format: str, masks: bool) -> None:
    values = ["a b", "50%", "a%20b", "#1?", "é+語", "../up"]
    lake.lagoa.execute(
        f"""CREATE TABLE t (id INT, p STRING) {using(table_format, masks=masks, partitioned_by="p")};
            INSERT INTO t VALUES {", ".join(f"({n}, '{p}')" for p in values for n in (1, 2, 3))};
            DELETE FROM t WHERE id = 2; UPDATE t SET id = 4 WHERE id = 3;
            SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM t RETAIN 0 HOURS"""
    )
    expected = sorted(((n, p) for p in values for n in (1, 4)), key=repr)
    assert lake.rows("SELECT * FROM t") == lake.theirs(table_format) == expected
    assert all(key.startswith(f"{TABLE}/") for key in lake.stored())
    assert not lake.lagoa.warehouse.exists()


def test_a_table_has_one_set_of_files_under_every_scheme(lake: Lake, table_format: str) -> None:
    s3, s3a, s3n = (f"{table_format}.`{s}://{lake.bucket}/é 100%#/t`" for s in ("s3", "s3a", "s3n"))
    lake.lagoa.execute(
        f"""CREATE TABLE {s3a} AS SELECT 1 AS id; INSERT INTO {s3} VALUES (2);
            SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM {s3} RETAIN 0 HOURS"""
    )
    assert lake.rows(f"SELECT * FROM {s3n}") == [(1,), (2,)]
    assert all(key.startswith("é 100%#/t/") for key in lake.stored())
    inside = f"CREATE TABLE u (id INT) LOCATION 's3a://{lake.bucket}/lake/local/default/x'"
    assert "overlaps the warehouse" in lake.lagoa.error(inside)


def test_a_table_that_deltalake_wrote_is_found(lake: Lake) -> None:
    data = pa.table({"id": [1, 2], "p": ["a b", "c%"]})
    write_deltalake(
        f"s3://{lake.bucket}/{TABLE}", data, partition_by=["p"], storage_options=lake.s3.environment
    )
    lake.lagoa.execute("DELETE FROM t WHERE p = 'a b'")
    assert lake.rows("SELECT * FROM t") == lake.theirs("delta") == [(2, "c%")]


def test_files_are_read_by_folder_and_by_glob_over_many_pages(lake: Lake) -> None:
    lake.put("in/", b"")
    for n in range(7):
        lake.put(f"in/day={n % 2}/part #{n}.csv", f"n\n{n}\n".encode())

    def shorten(request):
        # Only an anonymous request can be changed on its way.
        request.path += "" if "max-keys" in request.path else "&max-keys=2"

    lake.publish("s3:GetObject", "s3:ListBucket")
    (lake.lagoa.folder / "lagoa.toml").write_text("[storage.s3]\nanonymous = true\n")
    lake.wire.add(Rule("list-type", times=None, before=shorten))
    assert lake.rows(f"SELECT sum(n), sum(day) FROM csv.`s3://{lake.bucket}/in`") == [(21, 3)]
    assert lake.rows(f"SELECT sum(n) FROM 's3://{lake.bucket}/in/*/*[0-4].csv'") == [(10,)]
    requests = lake.wire.take()
    assert any("continuation-token" in request.path for request in requests)
    assert not any("authorization" in request.headers for request in requests)


def test_namespaces_last_while_empty_and_a_drop_spares_its_neighbours(lake: Lake, table_format: str) -> None:
    lake.lagoa.execute(
        f"""CREATE NAMESPACE c.n; CREATE NAMESPACE c.empty;
            CREATE TABLE c.n.t USING {table_format} AS SELECT 1 AS id;
            CREATE TABLE c.n.t2 USING {table_format} AS SELECT 2 AS id;
            CREATE VIEW c.n.v AS SELECT * FROM c.n.t2; ALTER VIEW c.n.v RENAME TO w; DROP TABLE c.n.t"""
    )
    assert lake.stored("lake/c/n/t/") == []
    assert lake.rows("SELECT * FROM c.n.w") == [(2,)]
    assert lake.rows("SHOW NAMESPACES IN c") == [("empty",), ("n",)]
    before = lake.stored()
    assert "DEEP CLONE" in lake.lagoa.error("ALTER TABLE c.n.t2 RENAME TO t3")
    assert lake.stored() == before
    lake.lagoa.execute("DROP CATALOG c CASCADE")
    assert lake.stored("lake/c/") == []


def test_a_large_file_goes_in_parts_through_faults(lake: Lake) -> None:
    faults = [
        lake.wire.add(Rule("partNumber=1", fault="drop")),
        lake.wire.add(Rule("partNumber=2", status=503)),
        lake.wire.add(Rule(r"^POST .*uploadId", fault="lose")),
    ]
    expected = noise(lake.lagoa)
    lake.lagoa.execute("CREATE TABLE t AS SELECT * FROM 'noise.parquet'")
    assert all(rule.hits for rule in faults)
    assert digests(deltalake(f"s3://{lake.bucket}/{TABLE}", lake.s3.environment)) == expected


def test_a_failed_upload_leaves_no_part(lake: Lake) -> None:
    lake.wire.add(Rule("partNumber=2", status=403))
    noise(lake.lagoa)
    assert "permission is denied" in lake.lagoa.error("CREATE TABLE t AS SELECT * FROM 'noise.parquet'")
    aborts = [r.status for r in lake.wire.take() if r.method == "DELETE" and "uploadId" in r.path]
    assert aborts == [204]
    assert lake.stored() == []


def test_throttling_and_broken_connections_change_nothing(lake: Lake, table_format: str) -> None:
    lake.lagoa.execute(f"CREATE TABLE t USING {table_format} AS SELECT * FROM range(3)")
    faults = [
        lake.wire.add(Rule(pattern, **fault))
        for pattern in ("list-type", r"^GET .*\.json$", r"^GET .*\.parquet", r"^PUT .*\.parquet")
        for fault in ({"status": 503}, {"status": 429}, {"fault": "drop"}, {"fault": "cut"})
    ]
    lake.lagoa.execute("UPDATE t SET id = id + 10 WHERE id > 0")
    assert all(rule.hits for rule in faults)
    assert lake.theirs(table_format) == [(0,), (11,), (12,)]


@pytest.mark.parametrize(
    "fault",
    [{"fault": "lose"}, {"fault": "lose", "status": 500}, {"fault": "drop"}, {"status": 409}],
    ids=str,
)
def test_a_commit_lands_once_whatever_its_reply(lake: Lake, table_format: str, fault: dict) -> None:
    lake.lagoa.execute(f"CREATE TABLE t USING {table_format} AS SELECT 0 AS n")
    rules = [lake.wire.add(Rule(pattern, **fault)) for pattern in (COMMIT, r"^PUT .*/v\.lagoa\.json")]
    assert lake.rows("UPDATE t SET n = n + 1; CREATE VIEW v AS SELECT * FROM t; SELECT * FROM v") == [(1,)]
    assert all(rule.hits for rule in rules)


def test_a_writer_that_is_overtaken_runs_again(lake: Lake, table_format: str) -> None:
    lake.lagoa.execute(f"CREATE TABLE t USING {table_format} AS SELECT 1 AS n")
    lake.wire.add(Rule(COMMIT, before=lambda _: lake.lagoa.execute("UPDATE t SET n = n + 1")))
    assert lake.rows("UPDATE t SET n = n * 10; SELECT * FROM t") == [(20,)]
    assert 412 in [request.status for request in lake.wire.take() if re.search(COMMIT, f"PUT {request.path}")]


def test_racing_writers_lose_no_update(lake: Lake, table_format: str) -> None:
    direct = lake.using(AWS_ENDPOINT_URL=lake.s3.endpoint)
    direct.execute(f"CREATE TABLE t USING {table_format} AS SELECT 0 AS n")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(direct.execute, ["UPDATE t SET n = n + 1;" * 3] * 4))
    assert lake.theirs(table_format) == [(12,)]


def test_a_store_that_ignores_the_condition_is_not_written(lake: Lake, table_format: str) -> None:
    lake.lagoa.execute(f"CREATE TABLE t USING {table_format} AS SELECT 1 AS n")
    before = lake.stored()
    lake.wire.add(Rule("^PUT .*lagoa-probe", times=None, status=200, headers={"etag": '"0"'}))
    report = lake.lagoa.error("INSERT INTO t VALUES (2)")
    assert "ignores create-if-absent" in report and "may or may not" not in report
    assert lake.stored() == before
    assert lake.rows("SELECT * FROM t") == [(1,)]


@pytest.fixture
def deaf() -> Iterator[socket.socket]:
    """A port of our own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def test_mistakes_are_named_at_once_and_show_no_secret(lake: Lake, deaf: socket.socket) -> None:
    lake.lagoa.execute("CREATE TABLE t AS SELECT 1 AS n")
    reader = replace(
        lake.s3.limited(["s3:Get*", "s3:List*"], [lake.bucket, f"{lake.bucket}/*"]), port=lake.wire.port
    )
    for variables, sql, expected in [
        (
            {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}"},
            "SELECT * FROM t",
            "cannot be reached",
        ),
        ({"AWS_ENDPOINT_URL": f"127.0.0.1:{lake.wire.port}"}, "SELECT * FROM t", "endpoint .* is not valid"),
        ({"LAGOA_WAREHOUSE": "s3://no-such-bucket"}, "SHOW TABLES", "no such bucket"),
        ({}, "SELECT * FROM delta.`s3://no-such-bucket/t`", "no such bucket"),
        ({}, f"SELECT * FROM 's3://key:{lake.s3.secret}@bucket/t'", "no valid bucket"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong-real-secret"}, "SELECT * FROM t", "credentials were refused"),
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "SELECT * FROM t", "credentials were refused"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "SELECT * FROM t", "no credentials"),
        (reader.environment, "INSERT INTO t VALUES (2)", "cannot write .* permission is denied"),
        (reader.environment, "ALTER TABLE t ADD COLUMN m INT", "error: cannot write .* permission is denied"),
        (reader.environment, "DROP TABLE t", "permission is denied"),
    ]:
        lake.wire.take()
        report = lake.using(**variables).error(sql)
        message = report.split("\n")[0]
        assert re.search(expected, message), report
        assert "real-secret" not in message and reader.secret not in report and reader.token not in report
        assert sum(request.status == 403 for request in lake.wire.take()) <= 6
    assert rows(lake.using(**reader.environment).query("SELECT * FROM t")) == [(1,)]


def test_the_region_is_learned_from_the_store(lake: Lake) -> None:
    lake.wire.add(Rule("", status=301, headers={"x-amz-bucket-region": "us-east-1"}))
    lake.using(AWS_REGION="eu-west-3").execute("CREATE TABLE t AS SELECT 1 AS n")
    first, *_, last = (request.headers["authorization"] for request in lake.wire.take())
    assert "/eu-west-3/" in first and "/us-east-1/" in last


def test_keys_come_from_profiles_and_from_the_config_file(lake: Lake) -> None:
    lake.lagoa.execute("CREATE TABLE t AS SELECT 1 AS n")
    s3, home = lake.s3, lake.lagoa.folder
    bare = {"AWS_EC2_METADATA_DISABLED": "true", "LAGOA_WAREHOUSE": f"s3://{lake.bucket}/lake"}
    printed = json.dumps({"Version": 1, "AccessKeyId": s3.key, "SecretAccessKey": s3.secret})
    (home / "keys.py").write_text(f"print({printed!r})")
    (home / ".aws").mkdir()
    (home / ".aws/credentials").write_text(
        f"[default]\naws_access_key_id = {s3.key}\naws_secret_access_key = {s3.secret}\n"
        f"[stale]\naws_access_key_id = nobody\naws_secret_access_key = nothing\n"
    )
    endpoint = f"endpoint_url = {s3.endpoint}\n"
    (home / ".aws/config").write_text(
        f"[default]\n{endpoint}s3 =\n  addressing_style = path\n[profile stale]\n{endpoint}"
        f"[profile tool]\n{endpoint}credential_process = {sys.executable} keys.py\n"
        f"[profile sso]\n{endpoint}sso_session = work\n"
    )

    def outcome(**variables: str) -> str:
        done = replace(lake.lagoa, variables=bare | variables).run("--format", "csv", "-c", "SELECT n FROM t")
        return (done.stdout + done.stderr).decode()

    assert (
        outcome() == outcome(AWS_PROFILE="tool") == outcome(AWS_PROFILE="stale", **s3.environment) == "n\n1\n"
    )
    assert "refused" in outcome(AWS_PROFILE="stale")
    assert "export-credentials" in outcome(AWS_PROFILE="sso")
    assert "is in neither" in outcome(AWS_PROFILE="typo")
    # The longest prefix wins, and takes no token from the environment.
    (home / "lagoa.toml").write_text(
        f"""[storage.s3]
            profile = "stale"
            [storage."s3a://{lake.bucket}/lake"]
            access_key_id = "{s3.key}"
            secret_access_key = "${{SECRET}}"
            endpoint = '{s3.endpoint}'"""
    )
    assert outcome(SECRET=s3.secret, AWS_ACCESS_KEY_ID="nobody", AWS_SESSION_TOKEN="stale") == "n\n1\n"


def test_a_local_statement_asks_no_store(lake: Lake) -> None:
    lake.lagoa.execute("SELECT 1; CREATE TABLE delta.`./here` AS SELECT 1 AS n")
    assert lake.wire.take() == []


def test_a_new_table_takes_few_looks_before_its_first_file(lake: Lake, table_format: str) -> None:
    lake.lagoa.execute(f"CREATE TABLE t USING {table_format} AS SELECT 1 AS n")
    before = takewhile(lambda request: ".parquet" not in request.path, lake.wire.take())
    # Seven rule out the three formats, once before the folder is claimed and once after.
    assert sum(request.method in ("GET", "HEAD") for request in before) <= 2 * 7 + 10


def test_a_warm_query_makes_two_requests(lake: Lake, table_format: str) -> None:
    lake.lagoa.execute(f"CREATE TABLE t USING {table_format} AS SELECT 1 AS n; INSERT INTO t VALUES (2)")
    query, counts = "SELECT sum(n) FROM t;", []
    for times in (1, 4):
        lake.wire.take()
        assert lake.rows(query * times) == [(3,)]
        counts.append(len(lake.wire.take()))
    # Footers are kept too, and these files are no longer than theirs.
    assert counts[1] - counts[0] <= 2 * 3


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("INSERT INTO t VALUES (2)", [(1,), (2,)]),
        ("DROP TABLE t; CREATE TABLE t USING {same} AS SELECT 5 AS n", [(5,)]),
        ("DROP TABLE t; CREATE TABLE t USING {other} AS SELECT 6 AS n", [(6,)]),
        ("DROP TABLE t; CREATE VIEW t AS SELECT 7 AS n", [(7,)]),
    ],
)
def test_a_warm_query_sees_what_others_did(
    lake: Lake, table_format: str, change: str, expected: list
) -> None:
    lake.lagoa.execute(f"CREATE TABLE t USING {table_format} AS SELECT 1 AS n")
    change = change.format(same=table_format, other="delta" if table_format == "iceberg" else "iceberg")
    lake.put("pause.csv", b"n\n1\n")
    rival = lake.wire.add(Rule("pause.csv", before=lambda _: lake.lagoa.execute(change)))
    pause = f"SELECT * FROM csv.`s3://{lake.bucket}/pause.csv`"
    assert lake.rows(f"SELECT * FROM t; SELECT * FROM t; {pause}; SELECT * FROM t") == expected
    assert rival.hits


def test_log_files_are_fetched_side_by_side(lake: Lake, table_format: str) -> None:
    commits = 8
    lake.lagoa.execute(
        f"CREATE TABLE t (n INT) USING {table_format};" + "INSERT INTO t VALUES (1);" * commits
    )
    # No reply comes until all of them have been asked for, so fetching them one by one would fail.
    everyone = Barrier(commits, timeout=60)
    logs = r"^GET .*(/0{19}[1-7]\.json|/0{20}\.json|metadata/(?!snap-)[^/]*\.avro)$"
    lake.wire.delay = 0.03
    rule = lake.wire.add(Rule(logs, times=commits, before=lambda _: everyone.wait()))
    assert lake.rows("SELECT count(*) FROM t") == [(commits,)]
    assert rule.hits == commits and not everyone.broken


def test_google_urls_speak_googles_xml_api(lake: Lake, table_format: str) -> None:
    """Google's XML API is S3's but for its condition and its token, which the proxy translates."""
    lake.publish("s3:*")
    tokens = set()

    def translate(request):
        tokens.add(request.headers.pop("authorization", None))
        if request.headers.pop("x-goog-if-generation-match", None) == "0":
            request.headers["if-none-match"] = "*"

    lake.wire.add(Rule("", times=None, before=translate))
    (lake.lagoa.folder / "lagoa.toml").write_text(
        f'[storage.gs]\nendpoint = "{lake.wire.endpoint}"\ntoken = "abcd"'
    )
    google = lake.using(LAGOA_WAREHOUSE=f"gs://{lake.bucket}/lake")
    script = f"CREATE TABLE t USING {table_format} AS SELECT * FROM range(3); DELETE FROM t WHERE id = 1"
    assert rows(google.query(f"{script}; SELECT * FROM t")) == [(0,), (2,)]
    google.execute("DROP TABLE t")
    assert lake.stored(f"{TABLE}/") == [] and tokens == {"Bearer abcd"}
