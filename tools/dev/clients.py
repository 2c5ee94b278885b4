"""Independent clients from PyPI, through which tests read what tailrace has written."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path
from typing import Mapping

from tools.dev.folders import cache_dir
from tools.dev.lock import locked
from tools.dev.process import run, say

_PACKAGES = (
    "duckdb==1.5.1",
    "pyiceberg==0.12.0",
    "confluent-kafka==2.16.2",
    "fastavro==1.14.0",
    "kafka-connect-py==1.0.0",
    "nats-py==2.17.0",
    "prometheus-client==0.23.1",
    "standardwebhooks==1.4.2",
    "openapi-spec-validator==0.9.0",
    "jsonschema==4.26.0",
    "playwright==1.65.2",
    "boto3==1.45.11",
    "moto==5.2.7",
    "cassandra-driver==3.30.1",
    "kubernetes-validate==1.37.0",
    # What those import, but for what the toolchain has.
    "annotated-types==0.8.0",
    "anyio==4.16.0",
    "attrs==26.1.0",
    "authlib==1.10.0",
    "cffi==2.1.1",
    "cryptography==51.0.1",
    "greenlet==3.5.6",
    "h11==0.16.0",
    "httpcore2==2.18.2",
    "httpx2==2.18.2",
    "joserfc==1.8.0",
    "truststore==0.10.5",
    "cachetools==8.0.5",
    "certifi==2026.10.19.post1",
    "charset-normalizer==3.5.3",
    "fsspec==2026.9.0",
    "idna==3.22",
    "importlib-resources==7.1.0",
    "mmh3==5.3.2",
    "pydantic==2.14.4",
    "pydantic-core==2.50.5",
    "pyee==16.0.1",
    "pyparsing==3.3.4",
    "pyroaring==1.2.0",
    "requests==2.34.2",
    "rich==15.0.0",
    "strictyaml==1.7.3",
    "tenacity==9.2.1",
    "typing-inspection==0.4.5",
    "urllib3==2.8.1",
    "zstandard==0.26.0",
    "jsonschema-path==0.5.0",
    "jsonschema-specifications==2025.9.1",
    "lazy-object-proxy==1.13.1",
    "openapi-schema-validator==0.9.0",
    "pathable==0.6.0",
    "pydantic-settings==2.16.4",
    "python-dotenv==1.2.5",
    "pyyaml==6.0.5",
    "referencing==0.37.0",
    "rfc3339-validator==0.1.4",
    "rpds-py==2026.12.2",
    "blinker==1.9.0",
    "botocore==1.45.11",
    "click==8.5.1",
    "deprecated==3.0.1",
    "docker==7.2.0",
    "flask==3.1.3",
    "flask-cors==6.1.0",
    "geomet==1.1.0",
    "itsdangerous==2.2.0",
    "jinja2==3.1.6",
    "jmespath==1.1.0",
    "markupsafe==3.0.4",
    "py-partiql-parser==0.6.3",
    "responses==0.26.3",
    "s3transfer==0.19.5",
    "werkzeug==3.1.9",
    "wrapt==2.5.2",
    "xmltodict==1.1.1",
)


def folder(env: Mapping[str, str]) -> Path:
    """For PYTHONPATH. `env` must lead to the toolchain's Python."""
    digest = hashlib.sha256(" ".join((*_PACKAGES, str(shutil.which("python", path=env["PATH"])))).encode())
    target = cache_dir() / f"clients-{digest.hexdigest()[:12]}"
    whole = target / ".complete"
    with locked(target.with_suffix(".lock"), "installing the clients"):
        if not whole.exists():
            say("installing the Python clients that tests read through (first use only)")
            shutil.rmtree(target, ignore_errors=True)
            run(["python", "-m", "pip", "install", "--no-deps", "--target", target, *_PACKAGES], env, quiet=True)
            whole.touch()
    return target
