"""Runs tests/brokered against a real broker. It has the suite that the local log passes too."""

import os
import subprocess

from tools.dev.folders import ROOT


def test_a_log_in_kafka_does_what_every_log_must(broker):
    variables = os.environ | {"TAILRACE_TEST_BROKERS": broker.bootstrap}
    command = [ROOT / "build/bin/brokered_test"]
    ran = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "[       OK ] Kafka/LogContract.AnswersLikeAPlainModel" in ran.stdout
