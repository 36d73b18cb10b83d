import os
import shutil

import pytest

from .session import start


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the Spark tests need Java 17")
    session = start("local[1]", tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


@pytest.fixture
def setting(spark):
    """Changes a setting of the session until the test ends."""
    before = {}

    def change(name, value):
        before.setdefault(name, spark.conf.get(name))
        spark.conf.set(name, value)

    yield change
    for name, value in before.items():
        spark.conf.set(name, value)
