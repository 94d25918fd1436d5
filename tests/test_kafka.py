"""Kafka against Apache Kafka, with kcat at the other end and kafka-python to manage topics."""

import json
import random
import shutil
import signal
import subprocess
import threading
import time

import pytest
from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import NewPartitions, NewTopic

from brokers import counting, failure, feed, has_all, lines_of, numbered, numbers_in, pipe, sink
from conftest import BUILD, ROOT
from peers import relay
from servers import DEADLINE_S, HOST, Process, free_port, make_certificates, running, wait_until
from starving import receiving, sending, starve_links

from log_servers import kafka_command  # isort: skip

slow = pytest.mark.slow
PASSWORD = "open-sesame-77"
OFTEN = ("--state", "state", "--checkpoint", "50 milliseconds")
NEVER = ("--state", "state", "--checkpoint", "1 hour")


class Kafka(Process):
    def __init__(self, folder):
        self.files = files = make_certificates(folder)
        names = ("PLAINTEXT", "CONTROLLER", "SSL", "STRANGER", "SASL_SSL", "RELAYED")
        self.ports = {name: free_port() for name in names}
        self.relay_port = free_port()
        public = self.ports | {"RELAYED": self.relay_port}
        del public["CONTROLLER"]
        stores = {
            "ssl": (files.server_key, files.server_cert),
            "listener.name.stranger.ssl": (files.stranger_key, files.stranger_cert),
        }
        login = "listener.name.sasl_ssl.{}.sasl.jaas.config=org.apache.kafka.common.security.{}"
        settings = [
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,"
            "STRANGER:SSL,SASL_SSL:SASL_SSL,RELAYED:PLAINTEXT",
            "advertised.listeners=" + ",".join(f"{n}://{HOST}:{p}" for n, p in public.items()),
            "ssl.truststore.type=PEM",
            f"ssl.truststore.location={files.ca}",
            "listener.name.ssl.ssl.client.auth=required",
            "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            login.format("plain", f'plain.PlainLoginModule required user_ann="{PASSWORD}";'),
            *(
                login.format(f"scram-sha-{n}", "scram.ScramLoginModule required;")
                for n in (256, 512)
            ),
        ]
        for prefix, parts in stores.items():
            store = folder / f"{prefix}.pem"
            store.write_text("".join(part.read_text() for part in parts))
            settings += [f"{prefix}.keystore.type=PEM", f"{prefix}.keystore.location={store}"]
        users = [f"--add-scram=SCRAM-SHA-{n}=[name=ann,password={PASSWORD}]" for n in (256, 512)]
        super().__init__(kafka_command(BUILD, folder, self.ports, settings, users), folder)
        self.kcat = ["kcat", "-b", f"{HOST}:{self.ports['PLAINTEXT']}"]

    def start(self):
        def answers():
            return b"broker 1 " in subprocess.run([*self.kcat, "-L"], capture_output=True).stdout

        self.port = self.ports["PLAINTEXT"]
        super().start()
        self.wait_until(answers, "the broker's start", 4 * DEADLINE_S)
        return self

    def url(self, topic, listener="PLAINTEXT"):
        scheme = "kafka" if listener == "PLAINTEXT" else "kafkas"
        return f"{scheme}://{HOST}:{self.ports[listener]}/{topic}"

    def manage(self, method, *arguments):
        admin = KafkaAdminClient(
            bootstrap_servers=self.kcat[-1], api_version_auto_timeout_ms=60_000
        )
        try:
            return getattr(admin, method)(*arguments)
        finally:
            admin.close()

    def create(self, topic, partitions=3):
        self.manage("create_topics", [NewTopic(topic, partitions, 1)])
        self.await_partitions(topic, partitions)
        return topic

    def await_partitions(self, topic, count):
        words = [*self.kcat, "-Q", *(f"-t{topic}:{p}:-1" for p in range(count))]
        self.wait_until(
            lambda: subprocess.run(words, capture_output=True).stdout.count(b" offset ") == count
        )

    def publish(self, topic, lines, *flags):
        words = [*self.kcat, "-P", "-t", topic, "-X", "enable.idempotence=true", *flags]
        subprocess.run(words, input="\n".join(lines).encode(), check=True, timeout=DEADLINE_S)

    def spread(self, topic, numbers, padding=0):
        """Each number's key decides its partition."""
        lines = (
            f"k{n}|{line}" for n, line in zip(numbers, numbered(numbers, padding), strict=True)
        )
        self.publish(topic, lines, "-K|")

    def read(self, topic, layout="%s"):
        words = [*self.kcat, "-C", "-e", "-q", "-t", topic, "-Xfetch.wait.max.ms=10"]
        output = subprocess.check_output([*words, "-f", layout + "\n"], timeout=DEADLINE_S)
        return output.decode().splitlines()

    def committed(self, group):
        offsets = self.manage("list_consumer_group_offsets", group)
        return sum(each.offset for each in offsets.values())

    def members(self, group):
        """How many partitions each has."""
        (found,) = self.manage("describe_consumer_groups", [group])
        if found.state != "Stable":
            return []
        given = (member.member_assignment.assignment for member in found.members)
        return sorted(sum(len(numbers) for _, numbers in topics) for topics in given)


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture
def topic(kafka, request):
    return kafka.create("".join(filter(str.isalnum, request.node.name))[-60:])


def await_start(query):
    query.wait_until(lambda: "waiting for" in query.stderr, "its start")


def copying(url):
    return f"SELECT n FROM '{url}' WITH (example = '{{\"n\":1}}')"


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("", "needs a topic"),
        ("a,,b", "needs a topic"),
        ("a,a", "listed twice"),
        ("a/b", "other characters"),
        ("t?user=ann", "both a user and a password"),
        ("t?mechanism=plain", "both a user and a password"),
        ("t?group=", "needs a name"),
        ("t?start=now", "earliest"),
    ],
)
def test_wrong_urls_are_refused_before_connecting(geosieve, rest, words):
    assert words in failure(geosieve, f"SELECT * FROM 'kafka://{HOST}:{free_port()}/{rest}'", 2)


def test_an_address_without_a_broker_is_one_line_of_error(geosieve):
    url = f"kafka://{HOST}:{free_port()}/t"
    (line,) = failure(geosieve, f"SELECT * FROM '{url}'").splitlines()
    assert url in line and "Connection refused" in line


@slow
def test_messages_bring_their_topic_key_and_partition(geosieve, kafka, topic):
    other = kafka.create(topic + "2", 1)
    kafka.spread(topic, range(500))
    kafka.publish(other, ["gone|"], "-K|", "-Z")  # a tombstone
    kafka.publish(other, numbered([500]), "-z", "zstd")
    url = kafka.url(f"{topic},{other}")
    outcome = geosieve.query(f"SELECT _topic, _partition, _key, n FROM '{url}' LIMIT 501")
    lines = (line.split("|") for line in kafka.read(topic, "%p|%k|%s"))
    expected = [(topic, int(p), key, json.loads(value)["n"]) for p, key, value in lines]
    assert sorted(tuple(row.values()) for row in outcome.rows) == [
        *sorted(expected),
        (other, 0, None, 500),
    ]
    assert outcome.stats["rejected"] == 0


@slow
@pytest.mark.parametrize("more", ["", "&group=latecomers"])
def test_latest_starts_with_what_comes_after_connecting(tmp_path, kafka, topic, more):
    kafka.spread(topic, range(100, 150))
    with running(
        tmp_path, copying(kafka.url(f"{topic}?start=latest{more}")) + " LIMIT 30"
    ) as query:
        await_start(query)
        kafka.spread(topic, range(30))
        assert sorted(numbers_in(query.wait().lines)) == list(range(30))


@slow
@pytest.mark.parametrize("more", ["", "&group=sleepers"])
def test_latest_keeps_its_meaning_over_a_restart(tmp_path, kafka, topic, more):
    kafka.spread(topic, range(100, 150))
    query = running(tmp_path, copying(kafka.url(f"{topic}?start=latest{more}")), *OFTEN)
    with query:
        await_start(query)
        query.stop(0)
    kafka.spread(topic, range(30))
    with query:
        query.wait_until(lambda: len(query.lines) >= 30)
        assert sorted(numbers_in(query.stop(0).lines)) == list(range(30))


@slow
def test_a_sink_puts_keys_where_java_would_and_in_order(geosieve, kafka, topic):
    other, count = kafka.create(topic + "2"), 80_000
    rows = f"""SELECT n, 'k' || n % 7 AS k, CASE WHEN n % 5 = 0 THEN '{other}' ELSE '{topic}' END
        AS t FROM {counting(geosieve, count)}"""
    geosieve.query(
        sink(kafka.url(""), "key_column = 'k', topic_column = 't', compression = 'lz4'", rows)
    )
    model = kafka.create(topic + "3")
    kafka.publish(model, [f"k{k}|x" for k in range(7)], "-K|", "-Xpartitioner=murmur2_random")
    places = dict(line.split() for line in kafka.read(model, "%k %p"))
    for name in (topic, other):
        found = {key: [] for key in places}
        for key, partition, value in (line.split("|") for line in kafka.read(name, "%k|%p|%s")):
            assert partition == places[key]
            found[key].append(json.loads(value)["n"])
        assert found == {
            f"k{k}": [n for n in range(k, count, 7) if (n % 5 == 0) == (name == other)]
            for k in range(7)
        }


@slow
def test_a_sink_may_have_its_topic_made_but_a_source_may_not(geosieve, kafka):
    assert "no such topic: fresh" in failure(geosieve, f"SELECT * FROM '{kafka.url('fresh')}'")
    geosieve.query(sink(kafka.url("fresh")))
    assert kafka.read("fresh") == ['{"n":1}']


@slow
def test_a_message_that_is_too_large_fails_the_run(geosieve, kafka, topic):
    rows = f"SELECT * FROM {counting(geosieve, 1, 2_000_000)}"
    assert "too large" in failure(geosieve, sink(kafka.url(topic), rows=rows))


@slow
def test_batches_keep_within_a_topics_own_limit(geosieve, kafka):
    limited = NewTopic("limited", 1, 1, topic_configs={"max.message.bytes": "5000"})
    kafka.manage("create_topics", [limited])
    kafka.await_partitions("limited", 1)
    rows = f"SELECT * FROM {counting(geosieve, 500, 200)}"
    geosieve.query(sink(kafka.url("limited"), rows=rows))
    assert numbers_in(kafka.read("limited")) == list(range(500))


@slow
def test_a_group_goes_on_from_its_offsets(tmp_path, geosieve, kafka, topic):
    sql = copying(kafka.url(f"{topic}?group={topic}"))
    for numbers in (range(200), range(200, 300)):
        kafka.spread(topic, numbers)
        geosieve.run("describe", kafka.url(f"{topic}?group={topic}"))
        with running(tmp_path, sql) as query:
            query.wait_until(lambda sent=numbers: len(query.lines) >= len(sent))
            assert sorted(numbers_in(query.stop(0).lines)) == list(numbers)
        assert kafka.committed(topic) == numbers.stop


@slow
def test_offsets_wait_for_a_checkpoint_which_then_wins_over_them(tmp_path, kafka, topic):
    out, sql = tmp_path / "out.ndjson", copying(kafka.url(f"{topic}?group={topic}"))
    kafka.spread(topic, range(100))
    with running(tmp_path, sql, "-o", out, *NEVER) as query:
        query.wait_until(lambda: len(lines_of(out)) == 100)
        time.sleep(1.5)  # in which a wrong commit would be made
        assert kafka.committed(topic) == 0
        query.stop(0)
    assert kafka.committed(topic) == 100
    kafka.spread(topic, range(100, 200))
    with Process([*kafka.kcat, "-q", "-G", topic, "-c", "100", topic], tmp_path) as thief:
        # The stopped member's place is held until its session ends.
        thief.wait()
    assert kafka.committed(topic) > 100
    with running(tmp_path, sql, "-o", out, *OFTEN) as query:
        query.wait_until(lambda: len(lines_of(out)) >= 200)
        query.stop(0)
    assert sorted(numbers_in(lines_of(out))) == list(range(200))


@slow
@pytest.mark.parametrize("more", ["", "?group=killed"])
def test_kills_leave_each_message_in_a_file_once(tmp_path, kafka, topic, more):
    out, chance, step, rounds = tmp_path / "out.ndjson", random.Random(4), 3000, 5
    query = running(tmp_path, copying(kafka.url(topic + more)), "-o", out, *OFTEN)
    for done in range(0, step * rounds, step):
        with query:
            kafka.spread(topic, range(done, done + step))
            query.wait_until(lambda n=done: len(lines_of(out)) > n)
            time.sleep(chance.random() * 0.1)
    kafka.spread(topic, [step * rounds])
    with query:
        query.wait_until(lambda: has_all(lines_of(out), step * rounds + 1))
        query.stop(0)
    assert sorted(numbers_in(lines_of(out))) == list(range(step * rounds + 1))


@slow
def test_members_share_partitions_and_take_them_over(tmp_path, kafka, topic):
    sql = copying(kafka.url(f"{topic}?group={topic}"))
    with running(tmp_path, sql) as first:
        kafka.spread(topic, range(100))
        first.wait_until(lambda: kafka.committed(topic) == 100)
        with running(tmp_path, sql) as second:
            second.wait_until(lambda: kafka.members(topic) == [1, 2])
            kafka.spread(topic, range(100, 200))
            second.wait_until(lambda: len(first.lines + second.lines) >= 200)
            second.stop(0)
        kafka.spread(topic, range(200, 300))
        first.wait_until(lambda: len(first.lines + second.lines) >= 300)
        first.stop(0)
    assert second.lines and sorted(numbers_in(first.lines + second.lines)) == list(range(300))


@slow
def test_a_partition_holds_windows_open_before_its_first_message(tmp_path, kafka, topic):
    def publish(partition, *minutes):
        lines = [json.dumps({"t": f"2024-01-01T00:{minute:02}:00Z"}) for minute in minutes]
        kafka.publish(topic, lines, "-p", str(partition))

    url = kafka.url(f"{topic}?group={topic}")
    sql = f"SELECT count(*) AS n FROM '{url}' WINDOW TUMBLING (SIZE 10 MINUTES)"
    publish(0, 1, 2, 30)
    with running(tmp_path, sql) as query:
        query.wait_until(lambda: kafka.committed(topic) == 3)
        publish(1, 3, 30)
        publish(2, 4, 5, 30)
        query.wait_until(lambda: query.lines)
        assert numbers_in(query.lines) == [5]


@slow
def test_a_stalled_member_stays_small_and_answers_a_rebalance(tmp_path, kafka, topic):
    count, url = 15_000, kafka.url(f"{topic}?group={topic}")
    kafka.spread(topic, range(count), 10_000)
    with (
        pipe() as (reader, writer),
        running(tmp_path, f"SELECT * FROM '{url}' LIMIT {count}", stdout=writer) as query,
    ):
        writer.close()
        query.wait_until(lambda: kafka.members(topic) == [3])
        bystander = kafka.create(topic + "2", 1)
        with Process([*kafka.kcat, "-q", "-G", topic, bystander], tmp_path) as other:
            other.wait_until(lambda: kafka.members(topic) == [1, 3])
            other.stop()
        assert query.memory_kb < 100_000  # of 150 MB
        assert sorted(numbers_in(reader)) == list(range(count))
        query.wait()


@slow
def test_deleted_messages_are_counted_and_new_partitions_read(tmp_path, kafka, topic):
    out = tmp_path / "out.ndjson"
    query = running(tmp_path, copying(kafka.url(topic + "?start=latest")), "-o", out, *OFTEN)
    with query:
        await_start(query)
        kafka.publish(topic, numbered(range(10)), "-p0")
        query.wait_until(lambda: len(lines_of(out)) == 10)
        query.stop(0)
    kafka.publish(topic, numbered(range(10, 50)), "-p0")
    kafka.manage("delete_records", {TopicPartition(topic, 0): 35})
    kafka.manage("create_partitions", {topic: NewPartitions(4)})
    kafka.await_partitions(topic, 4)
    kafka.publish(topic, numbered([50]), "-p3")
    kafka.publish(topic, numbered([51]), "-p1")
    with query:
        query.wait_until(lambda: len(lines_of(out)) >= 27)
        query.stop(0)
    assert sorted(numbers_in(lines_of(out))) == [*range(10), *range(35, 52)]
    assert "25 messages of partition 0" in query.stderr and "in all, 25" in query.stderr


@slow
@pytest.mark.parametrize("mechanism", ["plain", "scram-sha-256", "scram-sha-512"])
def test_logging_in(geosieve, kafka, topic, mechanism):
    url = kafka.url(topic, "SASL_SSL")
    options = f"ca_file = '{kafka.files.ca}', mechanism = '{mechanism}', user = 'ann', password = "
    geosieve.query(sink(url, f"{options} '{PASSWORD}'"))
    assert geosieve.rows(f"SELECT * FROM '{url}' WITH ({options} '{PASSWORD}') LIMIT 1") == [
        {"n": 1}
    ]
    said = failure(geosieve, f"SELECT * FROM '{url}' WITH ({options} 'wrong-word')")
    assert "cannot log in" in said and "wrong-word" not in said and said.count("\n") == 1


@slow
def test_certificates_are_checked_both_ways(geosieve, kafka, topic):
    files, url = kafka.files, kafka.url(topic, "SSL")
    ours = f"cert_file = '{files.client_cert}', key_file = '{files.client_key}'"
    trust = f"ca_file = '{files.ca}'"
    geosieve.query(sink(url, f"{trust}, {ours}"))
    assert kafka.read(topic) == ['{"n":1}']
    for address, options in [
        (url, f"ca_file = '{files.other_ca}', {ours}"),
        (url, ours),
        (kafka.url(topic, "STRANGER"), trust),
    ]:
        assert "certificate verify failed" in failure(geosieve, sink(address, options))
    assert url in failure(geosieve, sink(url, trust))
    assert len(kafka.read(topic)) == 1


@slow
def test_a_restart_of_the_broker_loses_and_repeats_nothing(tmp_path, kafka, topic):
    sample = copying(kafka.url(topic)) + " TABLESAMPLE BERNOULLI (30 PERCENT)"
    sampler = running(tmp_path, sample, *NEVER)
    with (
        running(tmp_path, copying(kafka.url(topic))) as alone,
        running(tmp_path, copying(kafka.url(f"{topic}?group={topic}"))) as member,
        running(tmp_path, copying(kafka.url(f"{topic}?group=quitters"))) as quitter,
        running(
            tmp_path, sink(kafka.url(topic), rows="SELECT n FROM '-'"), stdin=subprocess.PIPE
        ) as writer,
    ):
        feed(writer, range(1000))
        for query in (alone, member, quitter):
            query.wait_until(lambda q=query: len(q.lines) == 1000)
        with sampler:
            sampler.wait_until(lambda: len(sampler.lines) > 250)
        drawn = numbers_in(sampler.lines)
        kafka.signal(signal.SIGTERM)
        try:
            feed(writer, range(1000, 2000))
            kafka.wait(None)
            feed(writer, range(2000, 3000))
            for query in (writer, alone, member, quitter):
                query.wait_until(lambda q=query: "connecting again" in q.stderr)
            quitter.stop(0)
        finally:
            kafka.kill()
            kafka.start()
        writer.child.stdin.close()
        writer.wait()
        for query in (alone, member):
            query.wait_until(lambda q=query: has_all(q.lines, 3000))
            query.wait_until(lambda q=query: "connected again" in q.stderr)
        wait_until(lambda: kafka.committed(topic) == 3000)
    for lines in (kafka.read(topic), alone.lines, member.lines):
        assert sorted(numbers_in(lines)) == list(range(3000))
    # The killed run had no checkpoint, so the same messages come again, now among later ones.
    with running(tmp_path, sample, *NEVER) as again:
        again.wait_until(lambda: set(drawn) <= set(numbers_in(again.lines)))
    assert sum(n < 1000 for n in numbers_in(again.lines)) < 400


@slow
def test_a_broker_that_falls_silent_is_noticed_and_loses_nothing(tmp_path, kafka, topic):
    """The relay holds all requests back, and closes no connection."""
    url, is_open = f"kafka://{HOST}:{kafka.relay_port}/{topic}", threading.Event()
    is_open.set()
    with (
        relay(kafka.ports["RELAYED"], lambda _: not is_open.wait(), kafka.relay_port),
        running(tmp_path, copying(url)) as alone,
        running(tmp_path, copying(f"{url}?group={topic}")) as member,
        running(tmp_path, copying(f"{url}?group=leavers")) as leaver,
    ):
        kafka.spread(topic, range(100))
        for query in (alone, member, leaver):
            query.wait_until(lambda q=query: has_all(q.lines, 100))
        is_open.clear()
        try:
            for query in (alone, member, leaver):
                query.wait_until(lambda q=query: "no broker can be reached" in q.stderr, "warning")
            leaver.stop(0)
        finally:
            is_open.set()
        kafka.spread(topic, range(100, 200))
        for query in (alone, member):
            query.wait_until(
                lambda q=query: "connected again" in q.stderr and has_all(q.lines, 200)
            )
            query.stop(0)
    assert sorted(numbers_in(alone.lines)) == list(range(200))


def stored_job(kafka):
    """Nothing listens at the URL's port, which a checkpoint knows it by."""
    return "".join(
        f"""CREATE SINK {name} FROM (SELECT n FROM 'kafka://{HOST}:24103/stored{query}'
            WITH (brokers = '{kafka.kcat[-1]}')) TO '{name}.ndjson';"""
        for name, query in (("alone", ""), ("member", "?group=stored"))
    )


@slow
def test_a_stored_checkpoint_goes_on_where_it_was(tmp_path, kafka):
    shutil.copytree(ROOT / "tests/checkpoint_v1_links/kafka", tmp_path, dirs_exist_ok=True)
    kafka.spread(kafka.create("stored"), range(40))
    outputs = [tmp_path / f"{name}.ndjson" for name in ("alone", "member")]
    assert [len(lines_of(path)) for path in outputs] == [20, 20]
    with running(tmp_path, stored_job(kafka), *OFTEN) as query:
        query.wait_until(lambda: all(has_all(lines_of(path), 40) for path in outputs))
        assert "after 40 records" in query.stop(0).stderr
    assert [len(lines_of(path)) for path in outputs] == [40, 40]


@slow
def test_a_batch_that_is_damaged_on_the_brokers_disk_fails_the_run(geosieve, kafka):
    topic = kafka.create("damaged", partitions=1)
    for n in (1111, 2222, 3333):
        kafka.publish(topic, numbered([n]))
    (segment,) = (kafka.folder / "data" / "damaged-0").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(file.read().index(b"2222"))
        file.write(b"9")
    outcome = geosieve.query(f"{copying(kafka.url(topic))} LIMIT 3", status=1)
    assert "offset 1" in outcome.stderr and "CRC" in outcome.stderr
    assert outcome.rows in ([], [{"n": 1111}])


@slow
def test_failed_allocations(geosieve, kafka, topic):
    kafka.publish(topic, ['{"id": 1, "kind": "a"}'] * 4, "-p0")
    elsewhere = kafka.url(kafka.create(topic + "-out", 1))
    starve_links(
        geosieve,
        receiving(kafka.url(topic), "start = 'earliest'"),
        sending(elsewhere, "key_column = 'kind'"),
    )
