"""TLS for a throw-away server that runs on Java."""

import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

KEYSTORE_PASSWORD = "keystore"


def write_certificate(folder: Path) -> tuple[Path, Path]:
    """A self-signed one for localhost: in PEM, and with its key for Java."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False).sign(
        key, hashes.SHA256()
    )
    locked = serialization.BestAvailableEncryption(KEYSTORE_PASSWORD.encode())
    (folder / "node.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    (folder / "node.p12").write_bytes(pkcs12.serialize_key_and_certificates(b"node", key, certificate, None, locked))
    return folder / "node.pem", folder / "node.p12"
