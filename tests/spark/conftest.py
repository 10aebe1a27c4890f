import shutil
from pathlib import Path

import pyspark
import pytest

from tests.broker.jvm import jars
from tests.end_to_end.workspace import Workspace
from tests.spark.cluster import running_cluster, session


@pytest.fixture(scope="package")
def master(tmp_path_factory):
    if not (shutil.which("java") and shutil.which("mvn")):
        pytest.skip("A Spark cluster needs Java 17+, and Maven for its Kafka connector.")
    with running_cluster(tmp_path_factory.mktemp("spark")) as url:
        yield url


@pytest.fixture(scope="package")
def cluster(master, tmp_path_factory):
    pom = tmp_path_factory.mktemp("connector", numbered=False) / "pom.xml"
    template = Path(__file__).with_name("pom.xml").read_text()
    pom.write_text(template.replace("SPARK_VERSION", pyspark.__version__))
    connector = str(jars(pom) / "*")
    paths = {f"spark.{side}.extraClassPath": connector for side in ("driver", "executor")}
    with session(master, paths) as running:
        yield running


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
