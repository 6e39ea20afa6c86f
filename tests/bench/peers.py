"""The programs that Formic is measured beside, each with all cores, on loopback, and with no web pages."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import inputs
from measure import CORES, TEMPORARY, WORK, BenchError, Contender

JOBS = Path(__file__).resolve().parent / "peer_jobs"
# Half, so that the input still fits in the page cache.
HEAP_MIB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 2 >> 20
# These jobs want throughput, and no short pauses.
JVM_FLAGS = ["-XX:+UseParallelGC", f"-Djava.io.tmpdir={TEMPORARY}"]
HADOOP_JARS = ("hadoop-client-*", "slf4j-api-*", "jcl-over-slf4j-*")
SPARK_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.log.level": "ERROR",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": 4 * CORES,
}


def fetched(name: str, program: str, *packages: str) -> Path:
    """The program, from conda-forge's packages in a folder of their own."""
    prefix = inputs.DATA / name
    path = prefix / "bin" / program
    if not path.exists():
        if not shutil.which("micromamba"):
            raise BenchError(f"install {' and '.join(packages)} in {prefix}, or micromamba to have that done")
        subprocess.run(
            ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages], check=True
        )
    return path


def java_tool(name: str) -> Path:
    # Hadoop 3.4 needs an interface that Java 23 withdrew.
    return fetched("spark", name, "pyspark", "openjdk=21")


def spark_home() -> Path:
    return next(java_tool("java").parents[1].glob("lib/python*/site-packages/pyspark")).resolve()


@cache
def jobs_jar() -> Path:
    classes, jar = WORK / "classes", WORK / "jobs.jar"
    libraries = f"{spark_home()}/jars/*"
    sources = JOBS.glob("*.java")
    subprocess.run([java_tool("javac"), "-proc:none", "-cp", libraries, "-d", classes, *sources], check=True)
    subprocess.run([java_tool("jar"), "cf", jar, "-C", classes, "."], check=True)
    return jar


def duckdb(select: str) -> Contender:
    """Writes the query's rows as they are, with tabs between the fields."""
    query = f"COPY ({select}) TO 'duckdb.out' (FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '')"
    return Contender("DuckDB", [fetched("duckdb", "duckdb", "duckdb-cli"), "-c", query], "duckdb.out")


def csv_table(path: Path, options: str = "header = true") -> str:
    quoted = str(path).replace("'", "''")
    return f"read_csv('{quoted}', {options})"


def lines_table(path: Path) -> str:
    """One column, `line`: no text has this separator, and nothing is guessed."""
    options = "auto_detect = false, header = false, columns = {line: 'VARCHAR'}, sep = '\x1f', quote = '', escape = ''"
    return csv_table(path, options)


def duckdb_wordcount(text: Path) -> Contender:
    words = f"SELECT unnest(split(line, ' ')) AS word FROM {lines_table(text)}"
    return duckdb(f"SELECT word, count(*) FROM ({words}) WHERE word != '' GROUP BY word ORDER BY word")


def duckdb_sort(records: Path) -> Contender:
    return duckdb(f"SELECT line FROM {lines_table(records)} ORDER BY line")


def duckdb_totals(orders: Path) -> Contender:
    return duckdb(f"SELECT customer, sum(cents) FROM {csv_table(orders)} GROUP BY customer")


def duckdb_countries(customers: Path, orders: Path) -> Contender:
    tables = f"{csv_table(orders)} AS o JOIN {csv_table(customers)} AS c ON o.customer = c.id"
    return duckdb(f"SELECT country, sum(cents) FROM {tables} GROUP BY country")


def ripgrep(pattern: str, text: Path) -> Contender:
    return Contender("ripgrep", [fetched("ripgrep", "rg", "ripgrep"), "--no-config", pattern, text], "stdout")


def hadoop(job: str, source: Path) -> Contender:
    jars = [jobs_jar(), *(jar for name in HADOOP_JARS for jar in (spark_home() / "jars").glob(name))]
    flags = [*JVM_FLAGS, f"-Xmx{HEAP_MIB}m", "-cp", ":".join(map(str, jars))]
    return Contender("Hadoop", [java_tool("java"), *flags, "HadoopJob", job, source, "out"], "out")


def spark_submit(*arguments: str | Path) -> list[str | Path]:
    java_home = java_tool("java").resolve().parents[1]
    return [
        *("env", f"JAVA_HOME={java_home}", f"SPARK_HOME={spark_home()}", "SPARK_LOCAL_IP=127.0.0.1"),
        spark_home() / "bin" / "spark-submit",
        *("--master", f"local[{CORES}]", "--driver-memory", f"{HEAP_MIB}m"),
        *("--driver-java-options", " ".join(JVM_FLAGS)),
        *(word for name, value in SPARK_SETTINGS.items() for word in ("--conf", f"{name}={value}")),
        *("--class", "SparkJob", jobs_jar(), *arguments),
    ]


def spark(job: str, source: Path) -> Contender:
    return Contender("Spark", spark_submit(job, source, "out"), "out")


def spark_empty_tasks(count: int) -> Contender:
    return Contender("Spark", spark_submit("empty", str(count)), "stdout")


def dask(count: int, *command: str) -> Contender:
    python = fetched("dask", "python", "distributed")
    return Contender("Dask", [python, JOBS / "dask_job.py", str(CORES), str(count), *command], "stdout")


def shell(name: str, script: str, *arguments: str | Path) -> Contender:
    return Contender(name, ["bash", "-o", "pipefail", "-c", script, name, *arguments], "stdout")
