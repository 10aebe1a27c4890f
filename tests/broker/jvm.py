"""Kafka as a child process, from the jars that Apache publishes for Maven."""

import hashlib
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"


class JvmServer:
    @staticmethod
    def is_possible():
        return bool(shutil.which("java") and shutil.which("mvn"))

    def __init__(self, settings, ports, controller_port, cluster_id):
        # The quick compiler and the simple collector start sooner and leave the cores to the tests.
        self._java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        self._java += ["-cp", str(jars() / "*")]
        self._folder = Path(tempfile.mkdtemp(prefix="stream-nb-broker-"))
        self._config = self._folder / "server.properties"
        self._log = self._folder / "server.log"
        self._process = None
        listeners = ports | {"CONTROLLER": controller_port}
        settings = settings | {
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in listeners.items()),
            "log.dirs": (self._folder / "data").as_posix(),
        }
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        storage = [*self._java, "kafka.tools.StorageTool"]
        run(*storage, "format", "-t", cluster_id, "-c", self._config)

    def start(self):
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._config],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def is_ready(self):
        log = self._log.read_text(errors="replace")
        if self._process.poll() is not None:
            raise RuntimeError(f"The broker exited. Its log ends:\n{log[-3000:]}")
        return "Kafka Server started" in log

    def stop(self):
        self._process.terminate()
        self._process.wait(timeout=60)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def close(self):
        if self._process:
            self.kill()
        shutil.rmtree(self._folder)


def jars(pom=POM):
    """The folder of the jars that a pom names, fetched once for each version of it."""
    folder = CACHE / f"{pom.parent.name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fetched = Path(scratch, "jars")
            maven = [shutil.which("mvn"), "--batch-mode", "--quiet", "--file", pom]
            run(*maven, "dependency:copy-dependencies", f"-DoutputDirectory={fetched}")
            with suppress(OSError):  # a parallel test run got there first
                fetched.rename(folder)
    return folder


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
