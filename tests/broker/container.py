"""Kafka in Apache's own image, through testcontainers."""

import os
from contextlib import closing
from pathlib import Path

IMAGE = "apache/kafka:4.3.0"  # the version in pom.xml


class ContainerServer:
    """A plain container: testcontainers' Kafka class would get a new port at each restart."""

    @staticmethod
    def is_possible():
        if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()):
            return False
        import docker

        try:
            with closing(docker.from_env(timeout=5)) as engine:
                return engine.ping()
        except (docker.errors.DockerException, OSError):
            return False

    def __init__(self, settings, ports, controller_port, cluster_id):
        from testcontainers.core.config import testcontainers_config
        from testcontainers.core.container import DockerContainer

        # The reaper would listen on every interface, and `close` does its job.
        testcontainers_config.ryuk_disabled = True
        listeners = ",".join(f"{name}://:{port}" for name, port in ports.items())
        settings = settings | {"listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller_port}"}
        self._container = DockerContainer(IMAGE)
        # `with_bind_ports` takes no host address, and would publish on every interface.
        self._container.ports.update(
            {f"{port}/tcp": ("127.0.0.1", port) for port in ports.values()}
        )
        self._container.with_env("CLUSTER_ID", cluster_id)
        for key, value in settings.items():
            name = key.upper().replace(".", "_").replace("-", "___")
            self._container.with_env(f"KAFKA_{name}", str(value))
        self._starts = 0

    def start(self):
        if self._starts:
            self._container.get_wrapped_container().start()
        else:
            self._container.start()
        self._starts += 1

    def is_ready(self):
        log = b"".join(self._container.get_logs()).decode(errors="replace")
        self._container.reload()
        if self._container.status == "exited":
            raise RuntimeError(f"The broker exited. Its log ends:\n{log[-3000:]}")
        return log.count("Kafka Server started") >= self._starts

    def stop(self):
        self._container.get_wrapped_container().stop(timeout=60)

    def pause(self):
        self._container.get_wrapped_container().pause()

    def resume(self):
        self._container.get_wrapped_container().unpause()

    def close(self):
        self._container.stop()  # also removes one that was created and could not start
