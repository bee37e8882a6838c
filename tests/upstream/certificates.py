"""Private certificate authorities, made with the openssl command."""

import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.programs import PATIENCE

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")


def openssl(*words):
    done = subprocess.run(["openssl", *map(str, words)], capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr


@dataclass
class Identity:
    certificate: Path
    key: Path
    authority: Path

    def server_flags(self):
        files = ("--tls-cert-file", self.certificate, "--tls-key-file", self.key)
        return (*files, "--tls-ca-cert-file", self.authority, "--tls-auth-clients", "optional")

    def client_keys(self):
        return {"tls_cert_file": self.certificate, "tls_key_file": self.key}


class Authority:
    def __init__(self, scratch):
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.file, self.key = self.folder / "ca.pem", self.folder / "ca.key"
        files = ("-keyout", self.key, "-out", self.file)
        openssl("req", "-x509", *NEW_KEY, *files, "-subj", f"/CN={self.folder.name}")

    def issue(self, names, days=30):
        """`names` are like "DNS:localhost,IP:127.0.0.1". With days=-1 it has expired."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        request, issued = folder / "request", Identity(folder / "pem", folder / "key", self.file)
        subject = ("-subj", "/CN=test", "-addext", f"subjectAltName={names}")
        openssl("req", *NEW_KEY, *subject, "-keyout", issued.key, "-out", request)
        signer = ("-CA", self.file, "-CAkey", self.key, "-copy_extensions", "copy", "-days", days)
        openssl("x509", "-req", "-in", request, *signer, "-out", issued.certificate)
        return issued


@pytest.fixture(name="authority", scope="module")
def authority_fixture(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))
