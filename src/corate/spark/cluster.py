"""Start and stop Spark, and turn its failures into short messages."""

import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyspark
from py4j.protocol import Py4JError, Py4JNetworkError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from corate.errors import CorateError, require
from corate.limits import available_memory
from corate.progress import log
from corate.reading.table import first_line

_MASTERS = re.compile(r"local(\[(\*|[1-9]\d*)(, *\d+)?\])?|local-cluster\[\d+, *\d+, *\d+\]|yarn|(spark|k8s)://.+")
# Java only schedules and moves bytes here, so its optimising compiler and its concurrent collector take more time
# than they save. Naming the serial collector instead would clash with a cluster's own choice of one.
_QUICK_JAVA = "-XX:TieredStopAtLevel=1 -XX:+IgnoreUnrecognizedVMOptions -XX:+NeverActAsServerClassMachine"
_DEFAULTS = {
    "spark.executor.extraJavaOptions": _QUICK_JAVA,
    "spark.app.name": "corate",
    "spark.ui.enabled": "false",
    # Every pass reads the cached partitions and sends factors, and neither packs well.
    "spark.rdd.compress": "false",
    "spark.broadcast.compress": "false",
    # A partition's own executor has it unpacked. That is worth a short wait, and no other place is worth any.
    "spark.locality.wait": "0",
    "spark.locality.wait.process": "1s",
    # Python and Java hand results over on a fresh socket, and a busy machine can take more than the usual 15 s.
    "spark.python.authenticate.socketTimeout": "120s",
    "spark.driver.maxResultSize": "0",
    "spark.buffer.size": str(1 << 20),
}
_OWN_ERROR = re.compile(r"^corate\.errors\.CorateError: (.*)", re.MULTILINE)
_CAUSE = re.compile(r"^(?:Caused by)?:? ?(?:\w+\.)*(\w*(?:Error|Exception): .*)", re.MULTILINE)


class SparkFailure(CorateError):
    """Spark itself gave up."""


def java() -> str:
    """Return the Java that Spark will run."""
    home = os.environ.get("JAVA_HOME")
    if found := shutil.which("java", path=os.path.join(home, "bin") if home else None):
        return found
    raise CorateError("Spark needs Java 17 or later. Install it, and put java on the PATH or set JAVA_HOME.")


def require_arrow() -> None:
    """Spark's Arrow batches need both of these. Executors do not call this, which spares them the imports."""
    for library in ("pyarrow", "pandas"):
        require(library, "spark")


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise an executor's CorateError as itself, and any other failure of Spark by its root cause."""
    try:
        yield
    except (Py4JNetworkError, ConnectionRefusedError, ConnectionResetError) as error:
        raise SparkFailure("Spark's Java process ended. It may have run out of memory.") from error
    except (Py4JError, PySparkException) as error:
        text = str(error)
        if own := _OWN_ERROR.search(text):
            raise CorateError(own[1]) from error
        if "No module named 'corate'" in text:
            advice = "Install it there, or set PYSPARK_PYTHON to a Python that has it."
            raise CorateError(f"The executors cannot import corate. {advice}") from error
        cause = causes[-1] if (causes := _CAUSE.findall(text)) else first_line(error)
        raise SparkFailure(f"Spark failed: {cause[:400]}") from error


def _environment(master: str, scratch: Path) -> dict[str, str]:
    """Return the variables that Spark needs and the user has not set."""
    wanted = {"PYSPARK_PYTHON": sys.executable, "SPARK_SUBMIT_OPTS": _QUICK_JAVA}
    if master.startswith("local"):
        wanted["SPARK_LOCAL_IP"] = "127.0.0.1"
    if master.startswith("local-cluster"):
        # Its workers write under Spark's home, which must not be the installed package.
        package = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
        for folder in ("bin", "jars"):
            (scratch / folder).symlink_to(package / folder)
        wanted["SPARK_HOME"] = str(scratch)
        for jar in (package / "jars").glob("scala-library-*"):
            wanted["SPARK_SCALA_VERSION"] = ".".join(jar.name.removeprefix("scala-library-").split(".")[:2])
    if re.match(r"local(?!-)", master):  # the driver is the only executor, and its default heap is 1 GiB
        wanted["SPARK_DRIVER_MEMORY"] = f"{max(available_memory() // 4 >> 20, 1024)}m"
    return {name: value for name, value in wanted.items() if name not in os.environ}


def _stop(spark: SparkSession) -> None:
    with suppress(Py4JError, ConnectionError):  # Java may have ended already
        spark.stop()


def _remove(log_file: str) -> None:
    with suppress(OSError):  # an executor may still hold it, which must not cost the result
        os.unlink(log_file)


def _not_from_py4j(record: logging.LogRecord) -> bool:
    """Py4J logs a traceback of each lost connection, as well as raising it."""
    return "py4j" not in record.pathname


def _stop_java() -> None:
    gateway, SparkContext._gateway, SparkContext._jvm = SparkContext._gateway, None, None
    assert gateway is not None
    gateway.shutdown()
    gateway.proc.stdin.close()  # Java ends when its input does
    gateway.proc.wait()


@contextmanager
def session(master: str, settings: Mapping[str, str] | None = None) -> Iterator[SparkSession]:
    """Run Spark for the length of a `with` block. `settings` and spark-defaults.conf override corate's defaults."""
    if not _MASTERS.fullmatch(master):
        raise CorateError(f"{master!r} is not a Spark master, such as 'local[*]', spark://host:7077 or yarn.")
    if SparkContext._gateway is not None:
        raise CorateError("Spark is already running in this process. Pass a DataFrame of that session instead.")
    java()
    require_arrow()
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # no data passes through pandas
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="corate-", ignore_cleanup_errors=True)))
        for name, value in _environment(master, scratch).items():
            os.environ[name] = value
            stack.callback(os.environ.pop, name)
        logging.root.addFilter(_not_from_py4j)
        stack.callback(logging.root.removeFilter, _not_from_py4j)
        cleanup = stack.enter_context(ExitStack())  # it runs once the log is closed, as Windows requires
        output = stack.enter_context(tempfile.NamedTemporaryFile(prefix="corate-spark-", suffix=".log", delete=False))
        cleanup.callback(_remove, output.name)
        log.info("Starting Spark on %s, with its log in %s.", master, output.name)
        try:
            with plain_errors():
                given = SparkConf(loadDefaults=False).setMaster(master).setAll(list((settings or {}).items()))
                gateway = launch_gateway(given, {"stdout": output, "stderr": subprocess.STDOUT})
                SparkContext._ensure_initialized(gateway=gateway)
                stack.callback(_stop_java)
                conf = SparkConf()
                for key, value in _DEFAULTS.items():
                    conf.setIfMissing(key, value)
                spark = SparkSession.builder.config(conf=conf).getOrCreate()
                stack.callback(_stop, spark)
                yield spark
        except SparkFailure:
            cleanup.pop_all()
            log.warning("Spark's log is kept in %s.", output.name)
            raise
